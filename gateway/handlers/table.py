"""Which handler runs which kind of work. Each is imported when its kind first comes."""

from functools import cache
from pkgutil import resolve_name
from typing import Any

from gateway.store import work
from gateway.work.context import WorkContext
from gateway.work.handler import Handler

HANDLERS: dict[type[work.Item], str] = {
    work.UserMessage: "message:MessageHandler",
    work.Command: "command:CommandHandler",
    work.GoalStep: "goal:GoalStepHandler",
    work.GoalJudgement: "goal:GoalJudgementHandler",
    work.JobRun: "job:JobRunHandler",
    work.Reminder: "job:ReminderHandler",
    work.IncomingPost: "post:IncomingPostHandler",
    work.PlainPost: "post:PlainPostHandler",
    work.PromptedPost: "post:PromptedPostHandler",
    work.Review: "review:ReviewHandler",
    work.DecidedReview: "review:DecidedReviewHandler",
    work.ApprovedMessage: "review_results:ApprovedMessageHandler",
    work.ApprovedCall: "review_results:ApprovedCallHandler",
    work.LateAnswer: "review_results:LateAnswerHandler",
    work.Task: "task:TaskHandler",
    work.TaskResult: "task:TaskResultHandler",
}


def handler_for(context: WorkContext) -> Handler[Any]:
    item = context.work.item
    return handler_type(type(item))(context, item)


@cache
def handler_type(kind: type[work.Item]) -> type[Handler[Any]]:
    found: type[Handler[Any]] = resolve_name(f"gateway.handlers.{HANDLERS[kind]}")
    return found
