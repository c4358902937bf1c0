"""What a kind of work must supply in order to take part in a run."""

from abc import ABC, abstractmethod
from typing import ClassVar

IDS_FOR_EACH = 100_000  # a scenario's users, chats and numbers begin at `first_id`


class Scenario(ABC):
    """Cases of one kind, each in a chat of its own, which run among the ordinary messages."""

    NAME: ClassVar[str]  # its key in `Plan.cases`
    MESSAGES_TO_A_CASE: ClassVar[int] = 12
    CONFIG: ClassVar[dict] = {}
    FILES: ClassVar[dict] = {}

    def __init__(self, world, count, first_id):
        self.world, self.count, self.first_id = world, count, first_id
        self.unsent = []  # `say` takes one case from here
        self.owners = []
        self.platform_settings = {}

    async def prepare(self):  # noqa: B027 - optional
        """Fill the store, before the first node starts."""

    @abstractmethod
    async def greet(self, seconds):
        """Have each chat heard once, since Discord cannot backfill one that it never heard from."""

    @abstractmethod
    async def say(self):
        """Begin the next case."""

    @abstractmethod
    def answer(self, ask):
        """Return the model's reply, or None if the conversation is not one of these cases."""

    async def accompany(self):  # noqa: B027 - optional
        """Do what people do meanwhile, until cancelled."""

    @abstractmethod
    def judge(self, report):
        """Record what became of each case that has begun. It is called often."""
