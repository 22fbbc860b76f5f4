"""What a sink is, and the default one, which hands batches to the writer as they are."""

import abc

from dbimport.store.write.messages import EventBatch
from dbimport.store.write.writer import SqliteWriter


class EventSink(abc.ABC):
    """Takes batches on the writer's thread. Whatever a sink does to them, it stores them through `writer`."""

    needs_origins = False
    """Whether batches must carry the Summary.Value behind each point."""

    def __init__(self, writer: SqliteWriter) -> None:
        self.writer = writer
        self.op_values = 0  # how many stored values came from TensorFlow's import op

    @abc.abstractmethod
    def write_batch(self, batch: EventBatch) -> None: ...

    def close(self) -> None:  # noqa: B027 (most sinks hold nothing)
        """Releases what the sink holds. It commits nothing."""


class SqliteWriterEventSink(EventSink):
    """Stores what the loaders decoded."""

    def write_batch(self, batch: EventBatch) -> None:
        self.writer.add_batch(batch)
