"""Which handler runs which kind of work."""

from typing import Any

from gateway.handlers.command import CommandHandler
from gateway.handlers.goal import GoalJudgementHandler, GoalStepHandler
from gateway.handlers.job import JobRunHandler, ReminderHandler
from gateway.handlers.message import MessageHandler
from gateway.handlers.post import IncomingPostHandler, PlainPostHandler, PromptedPostHandler
from gateway.handlers.review import DecidedReviewHandler, ReviewHandler
from gateway.handlers.review_results import (
    ApprovedCallHandler,
    ApprovedMessageHandler,
    LateAnswerHandler,
)
from gateway.handlers.task import TaskHandler, TaskResultHandler
from gateway.store import work
from gateway.work.context import WorkContext
from gateway.work.handler import Handler

HANDLERS: dict[type[work.Item], type[Handler[Any]]] = {
    work.UserMessage: MessageHandler,
    work.Command: CommandHandler,
    work.GoalStep: GoalStepHandler,
    work.GoalJudgement: GoalJudgementHandler,
    work.JobRun: JobRunHandler,
    work.Reminder: ReminderHandler,
    work.IncomingPost: IncomingPostHandler,
    work.PlainPost: PlainPostHandler,
    work.PromptedPost: PromptedPostHandler,
    work.Review: ReviewHandler,
    work.DecidedReview: DecidedReviewHandler,
    work.ApprovedMessage: ApprovedMessageHandler,
    work.ApprovedCall: ApprovedCallHandler,
    work.LateAnswer: LateAnswerHandler,
    work.Task: TaskHandler,
    work.TaskResult: TaskResultHandler,
}


def handler_for(context: WorkContext) -> Handler[Any]:
    item = context.work.item
    return HANDLERS[type(item)](context, item)
