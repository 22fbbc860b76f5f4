"""The speed and memory of the import-op sink. Loading TensorFlow is left out of the rates."""

from benchmarks.harness import POINTS, Bench, at_least, at_most, printed, python

ONE_CALL_AN_EVENT = """
    import itertools, pathlib, tensorflow as tf
    file = next(pathlib.Path(sys.argv[1]).rglob("*tfevents*"))
    events = [record.numpy() for record in itertools.islice(tf.data.TFRecordDataset(str(file)), 3000)]
    started = time.perf_counter()
    writer = tf.raw_ops.SummaryWriter(shared_name="w")
    tf.raw_ops.CreateSummaryDbWriter(writer=writer, db_uri=sys.argv[2], experiment_name="e", run_name="r", user_name="")
    for event in events:
        tf.raw_ops.ImportEvent(writer=writer, event=event)
    tf.raw_ops.CloseSummaryWriter(writer=writer)
    print(len(events) / (time.perf_counter() - started))
"""
OURS = """
    import dbimport, tensorflow
    report = dbimport.reload(sys.argv[1], sys.argv[2], sink="import-op")
    print(report.op_values / report.seconds)
"""


def rate(bench: Bench) -> None:
    logs = bench.logs("scalars", 0.1)
    ours, theirs, writer = bench.in_turns(
        lambda: python(OURS, logs, bench.new_db()),
        lambda: python(ONE_CALL_AN_EVENT, logs, bench.new_db()),
        lambda: bench.first_import(logs),
    )
    own_rate = POINTS["scalars"] / 10 / writer.seconds
    print(f"events/s: this sink {printed(ours):,.0f}, one call each {printed(theirs):,.0f}, our writer {own_rate:,.0f}")
    at_least("against one call an event", printed(ours) / printed(theirs), 15)


def memory(bench: Bench) -> None:
    few, many = (bench.first_import(bench.logs("sweep", scale), "--sink", "import-op") for scale in (0.1, 1))
    print(
        f"200 runs: {few.seconds:.0f} s, {few.megabytes:.0f} MB; 2,000: {many.seconds:.0f} s, {many.megabytes:.0f} MB"
    )
    at_most("memory for ten times the runs", many.megabytes / few.megabytes, 1.05)


CASES = [rate, memory]
