"""What the Slack app must be allowed, and the manifest that asks for exactly that."""

# Each scope, and what it takes to do.
SCOPES = {
    "channels:history": "read public channels",
    "channels:read": "list public channels, to catch up",
    "groups:history": "read private channels",
    "groups:read": "list private channels, to catch up",
    "im:history": "read direct messages",
    "im:read": "list direct messages, to catch up",
    "mpim:history": "read group DMs",
    "mpim:read": "list group DMs, to catch up",
    "app_mentions:read": "hear the mention that invites it to a channel",
    "chat:write": "answer",
    "im:write": "write first to an owner",
    "files:read": "read files",
    "files:write": "send files",
    "reactions:write": "mark a message that has to wait",
    "users:read": "tell the model who is speaking",
}
_LISTED = "".join(f"      - {scope}\n" for scope in SCOPES)
MANIFEST = f"""\
display_information:
  name: Sluice
features:
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: Sluice
    always_online: true
oauth_config:
  scopes:
    bot:
{_LISTED}settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events: [app_mention, message.channels, message.groups, message.im, message.mpim]
"""
