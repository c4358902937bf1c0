from gateway.store import claims, inbox


async def test_a_stop_that_is_committed_with_the_claim_is_not_missed(world, monkeypatch):
    claim = claims.claim

    def claim_and_stop(tx, *arguments):
        claimed = claim(tx, *arguments)
        for _, work in claimed.work:
            inbox.stop(tx, work)
        return claimed

    await world.start()
    monkeypatch.setattr(claims, "claim", claim_and_stop)
    assert await world.ask("hello") == ["Stopped."]
    assert world.model.asks == []
