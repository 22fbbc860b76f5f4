import json
import shutil

import pytest

import dbimport
from dbimport.errors import DbImportError, NoMatchError, UsageError
from tests import logs
from tests.importing.test_settings_files import assert_view_equals_library
from tests.logs import OTHER, scalars

REGEX = r"(.*)/version_\d+"


def write_piece(ws, number, job="big", sub_run="", tag="loss"):
    """Each goes back five steps."""
    steps = range(number * 15, number * 15 + 20)
    return ws.write(scalars(steps, tag, since=1000 + number * 100), run=f"{job}/version_{number}/{sub_run}")


@pytest.fixture
def db(ws):
    write_piece(ws, 0)
    write_piece(ws, 1)
    ws.reload()
    return dbimport.open(ws.db)


def runs(ws):
    return sorted(ws.column("SELECT run_name FROM Runs"))


def tags(ws):
    return sorted(ws.rows("SELECT run, tag, count FROM scalar_summary"))


def test_the_command_suggests_rehearses_joins_and_undoes(ws, db):
    before = logs.dump(ws.db)
    assert ws.command("join", "--suggest").stdout == (
        "dbimport join -e exp -r big/version_0 -r big/version_1 --as big/version_0\n"
    )
    arguments = ("join", "-r", "big/version_*", "--as", "big")
    assert "Would join 2 pieces into 1 run, hiding 5 points." in ws.command(*arguments, "--dry-run").stderr
    assert logs.dump(ws.db) == before
    assert json.loads(ws.command(*arguments, "--json").stdout) == [
        {"experiment": "exp", "run": "big", "pieces": ["big/version_0", "big/version_1"], "hidden": 5}
    ]
    assert db.scalars().step.tolist() == list(range(35)) and len(db.scalars(orphans=True)) == 40
    assert "showing 5 points again" in ws.command("join", "--undo", "-r", "big").stderr
    assert logs.dump(ws.db) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "Give one of"),
        ({"name": "x", "undo": True}, "Give one of"),
        ({"name": "x"}, "Say which runs"),
        ({"name": "", "run": "*"}, "empty"),
        ({"name": "big/version_0", "run": "big/version_1"}, "already"),
        ({"regex": "("}, "not a regular expression"),
        ({"regex": "big.*"}, "must capture"),
        ({"undo": True}, "None of the matching"),
    ],
)
def test_a_wrong_request_names_its_cause(ws, db, arguments, cause):
    with pytest.raises((UsageError, NoMatchError), match=cause):
        db.join(**arguments)
    assert runs(ws) == ["big/version_0", "big/version_1"]


def test_a_run_joined_by_hand_takes_more_pieces_but_only_of_its_experiment(ws, db):
    db.join(run="*", name="big")
    write_piece(ws, 2)
    ws.reload()
    assert runs(ws) == ["big", "big/version_2"]
    assert db.join(run="big/version_2", name="big")[0]["hidden"] == 5 and tags(ws) == [("big", "loss", 50)]
    dbimport.reload(shutil.copytree(ws.logs, ws.path / "more"), ws.db, name="more")
    with pytest.raises(UsageError, match="Name one experiment"):
        db.join(run="*", name="all")


@pytest.mark.parametrize("sink", ["sqlite", "import-op"])
def test_later_pieces_join_a_renamed_run(ws, db, sink):
    db.join(regex=REGEX)
    db.rename_run("big", "best")
    db.rename_experiment("exp", "new")
    write_piece(ws, 2)
    write_piece(ws, 0, job="small")
    assert ws.command("reload", "logs", "--sink", sink).returncode == 0
    assert tags(ws) == [("best", "loss", 50), ("small", "loss", 20)]


def test_a_rule_keeps_to_its_globs_and_never_sees_its_own_results(ws, db):
    for run in ("a_1_1", "a_1_2", "b_1"):
        ws.write(logs.scalar(0), run=run)
    for _ in range(2):
        db.join(regex=r"(.*)_\d", run="a*")
        ws.reload()
    assert runs(ws) == ["a_1", "b_1", "big/version_0", "big/version_1"]


def test_undoing_keeps_those_pieces_apart_and_lets_the_rule_serve_other_runs(ws, db):
    write_piece(ws, 0, job="small")
    ws.reload()
    db.join(regex=REGEX)
    db.join(undo=True, run="big")
    write_piece(ws, 2)
    write_piece(ws, 1, job="small")
    ws.reload()
    assert runs(ws) == ["big/version_0", "big/version_1", "big/version_2", "small"]
    db.join(undo=True, run="small")
    write_piece(ws, 0, job="third")
    ws.reload()
    assert ws.count("pieces") == 0


def test_a_join_beside_a_watch(ws, db):
    with logs.Daemon(ws, "watch", "logs", "--interval", 0.05, "--max-interval", 0.1) as daemon:
        daemon.says("up to date")
        db.join(regex=REGEX)
        ws.append(logs.scalar(35, wall_time=1150), run="big/version_1")
        logs.eventually(lambda: tags(ws) == [("big", "loss", 36)])
        write_piece(ws, 2)
        logs.eventually(lambda: tags(ws) == [("big", "loss", 50)])
        db.join(undo=True)
        ws.append(logs.scalar(50, wall_time=1250), run="big/version_2")
        logs.eventually(lambda: ws.count("scalars") == 62)
    assert logs.dump(ws.db) == ws.clean_import()


def test_the_newest_pieces_settings_win_and_follow_their_files(ws, db):
    def settings():
        assert_view_equals_library(ws.db)
        return ws.rows("SELECT name, value, origin FROM settings ORDER BY name")

    ws.append(logs.hparams({"lr": 1, "old": 1}), run="big/version_0")
    ws.write(b"lr: 2", run="big/version_1", name="hparams.yaml")
    db.join(regex=REGEX)
    ws.reload()
    assert settings() == [("lr", 2, "big/version_1/hparams.yaml"), ("old", 1, "hparams")]
    ws.append(logs.text('{"lr": 3}', tag="args"), run="big/version_1")
    ws.reload()
    db.annotate(run="big", set={"old": 4})
    assert settings() == [("lr", 3, "args"), ("old", 4, "user")]
    assert db.runs(where="lr = 3").run.tolist() == ["big"]


def test_annotations_are_carried_over_and_given_back(ws, db):
    db.annotate(run="*_0", label=["hidden", "oom"], note="crashed", set={"gpu": "a", "owner": "me"})
    db.annotate(run="*_1", note="finished", set={"gpu": "b"})
    views = ["labels", "notes", "settings"]
    before = logs.dump(ws.db, views)
    db.join(regex=REGEX)
    assert db.runs()[["labels", "note", "gpu", "owner"]].values.tolist() == [
        ['["oom"]', "crashed\nfinished", "b", "me"]
    ]
    db.annotate(run="big", note="for the paper")
    db.join(undo=True)
    before["notes"] = [(*run, f"{note}\nfor the paper") for *run, note in before["notes"]]
    assert logs.dump(ws.db, views) == before


def test_a_joined_run_is_missing_once_every_piece_is_and_pieces_may_move(ws, db):
    db.join(regex=REGEX)
    (ws.logs / "big/version_0").rename(ws.logs / "moved")
    shutil.rmtree(ws.logs / "big")
    ws.reload()
    assert ws.rows("SELECT run_name, missing FROM Runs") == [("big", 0)] and ws.count("all_scalars") == 40
    shutil.rmtree(ws.logs / "moved")
    ws.reload()
    assert ws.rows("SELECT run_name, missing FROM Runs") == [("big", 1)]
    db.join(undo=True)
    assert sorted(ws.rows("SELECT run_name, missing FROM Runs")) == [("big/version_1", 1), ("moved", 1)]


def test_removing_bars_every_piece_and_readmitting_joins_them_again(ws, db):
    db.join(regex=REGEX)
    ws.write(scalars(range(35, 40), since=1150), run="big/version_1", name=OTHER)
    assert db.remove(run="big") == [("exp", "big")]
    ws.reload()
    assert runs(ws) == [] and ws.count("_series") == ws.count("Tags") == 0
    db.readmit(run="big/*")
    ws.reload()
    assert tags(ws) == [("big", "loss", 40)]


def test_a_file_of_a_piece_that_is_replaced_or_read_again(ws):
    write_piece(ws, 0)
    ws.append(logs.text("words"), run="big/version_0")
    write_piece(ws, 1)
    ws.reload(skip=["text"])
    db = dbimport.open(ws.db)
    db.join(regex=REGEX)
    ws.reload(skip=[])
    assert (ws.count("texts"), ws.count("scalars"), ws.count("all_scalars")) == (1, 35, 40)
    ws.write(scalars(range(18, 22), since=3000), run="big/version_1")
    ws.reload()
    assert ws.steps() == list(range(22))


def test_a_copied_file_that_goes_its_own_way_counts_as_another(ws, db):
    db.join(regex=REGEX)
    shutil.copytree(ws.logs / "big/version_1", ws.logs / "big/version_2")
    ws.append(logs.scalar(35, wall_time=1130), run="big/version_2")
    ws.reload()
    assert ws.count("all_scalars") == 41
    ws.append(logs.scalar(36, wall_time=1131), run="big/version_1")
    ws.reload()
    assert ws.count("all_scalars") == 62


SUB_RUNS = {
    "keras/train": scalars(range(5), "epoch_loss"),
    "keras/validation": scalars(range(5), "epoch_loss", since=2000),
    "torch": scalars(range(5)),
    "torch/a_acc_val": scalars(range(5), "a/acc"),
    "torch/a/acc/x": scalars(range(5), "a/acc"),
    "torch/1700000000.5": logs.hparams({"lr": 1}) + logs.scalar(0),
    "torch/seed1": scalars(range(5)),
}


@pytest.mark.parametrize("order", ["afterwards", "forwards", "backwards"])
def test_sub_runs_fold_whenever_they_come(ws, order):
    ws.write(logs.scalar(0), run="yolo/train")
    ws.write(logs.scalar(0), run="yolo/train2")
    ws.reload()
    db = dbimport.open(ws.db)
    if order != "afterwards":
        db.join(sub_runs=True)
    for run in sorted(SUB_RUNS, reverse=order == "backwards"):
        ws.write(SUB_RUNS[run], run=run)
        ws.reload()
    if order == "afterwards":
        db.join(sub_runs=True)
    assert tags(ws) == [
        ("keras", "train/epoch_loss", 5),
        ("keras", "validation/epoch_loss", 5),
        ("torch", "a/acc/x/a/acc", 5),
        ("torch", "a_acc_val/a/acc", 5),
        ("torch", "hparams/loss", 1),
        ("torch", "loss", 5),
        ("torch/seed1", "loss", 5),
        ("yolo/train", "loss", 1),
        ("yolo/train2", "loss", 1),
    ]
    assert ws.rows("SELECT run, name, value FROM hparams") == [("torch", "lr", 1)]
    assert_view_equals_library(ws.db)

    ws.write(logs.scalar(0), logs.start(0, 5000), run="keras")
    ws.reload()
    assert tags(ws)[:2] == [("keras", "loss", 1), ("keras", "train/epoch_loss", 5)]
    db.join(undo=True)
    assert logs.dump(ws.db) == ws.clean_import()


def test_the_trials_of_one_writer_are_no_sub_runs(ws):
    ws.write(logs.version(), run="sweep")
    for trial in range(2):
        ws.write(logs.hparams({"lr": trial}), logs.scalar(0), run=f"sweep/170000000{trial}.5")
    ws.reload()
    assert dbimport.open(ws.db).join(sub_runs=True) == []


@pytest.mark.parametrize(
    "joins",
    [
        [{"sub_runs": True}, {"regex": REGEX}],
        [{"regex": REGEX + r"/(\w+)"}, {"sub_runs": True}],
    ],
)
def test_a_resumed_keras_job(ws, joins):
    for number in range(3):
        for phase in ("train", "validation"):
            write_piece(ws, number, sub_run=phase, tag="epoch_loss")
            ws.reload()
        for arguments in joins if number == 1 else []:
            dbimport.open(ws.db).join(**arguments)
    assert tags(ws) == [("big", "train/epoch_loss", 50), ("big", "validation/epoch_loss", 50)]
    dbimport.open(ws.db).join(undo=True)
    assert logs.dump(ws.db) == ws.clean_import()


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ({"b": (range(600, 2000, 10), 2000), "c": (range(2000, 3000, 10), 3000)}, [["a", "b", "c"]]),
        ({"b": (range(9, 1000, 10), 2000)}, []),  # a seed
        ({"b": (range(45, 1000, 10), 2000)}, []),  # a seed whose first episode was long
        ({"b": (range(600, 2000, 10), 1050)}, []),  # at the same time
        ({"b": (range(5000, 6000, 10), 2000)}, []),
        ({"b": (range(1000, 2000, 10), 2000), "c": (range(1000, 2000, 10), 3000)}, []),  # seeds from one checkpoint
        ({"seed=2": (range(600, 2000, 10), 2000)}, []),
        ({"deeper/b": (range(600, 2000, 10), 2000)}, []),
    ],
)
def test_suggestions(ws, others, expected):
    ws.write(scalars(range(9, 1000, 10)), run="a")
    for run, (steps, since) in others.items():
        ws.write(scalars(steps, since=since), run=run)
    ws.reload()
    assert [each["pieces"] for each in dbimport.open(ws.db).join(suggest=True)] == expected


def test_shards_refuse_scattered_pieces_and_merging_mends_that(ws, caplog):
    for number in range(6):
        write_piece(ws, number)
    shards = ws.path / "shards"
    for number in range(2):
        dbimport.reload(ws.logs, shards, name="exp", shard=f"{number}/2")
    with pytest.raises(DbImportError, match=r"different shards.*dbimport merge"):
        dbimport.open(shards).join(regex=REGEX)
    neighbours = [name for (name,) in logs.query(shards / "shard-000-of-002.db", "SELECT run_name FROM Runs")]
    dbimport.open(shards).join(run=neighbours, name="big")
    assert len(dbimport.open(shards).runs()) == 7 - len(neighbours) < 6

    dbimport.merge(shards, ws.db)
    dbimport.open(ws.db).join(regex=REGEX)
    assert tags(ws) == [("big", "loss", 95)]


@pytest.mark.parametrize("how", [{"regex": REGEX}, {"run": "*", "name": "big"}])
def test_a_job_that_is_moved_aside_is_not_joined_with_the_next_in_its_place(ws, db, how):
    db.join(**how)
    db.join(regex=REGEX)
    db.annotate(run="big", note="first try")
    (ws.logs / "big").rename(ws.logs / "big_old")
    ws.write(scalars(range(10), since=5000), run="big/version_0", name=OTHER)
    write_piece(ws, 2, job="big_old")
    ws.reload()
    old, new = ("big_old", "big") if "regex" in how else ("big", "big (2)")
    assert tags(ws) == sorted([(old, "loss", 50), (new, "loss", 10)])
    assert ws.rows("SELECT run, note FROM notes") == [(old, "first try")]


def test_folded_runs_that_trade_places_trade_names(ws):
    for since, job in enumerate(["a", "b"], 1):
        for phase in ("train", "validation"):
            ws.write(scalars(range(since), phase, since=1000 * since), run=f"{job}/{phase}")
    ws.reload()
    dbimport.open(ws.db).join(sub_runs=True)
    (ws.logs / "a").rename(ws.logs / "old")
    (ws.logs / "b").rename(ws.logs / "a")
    ws.reload()
    assert ws.rows("SELECT DISTINCT run, count FROM scalar_summary ORDER BY run") == [("a", 2), ("old", 1)]


def test_a_run_may_move_to_where_a_piece_was_that_gave_the_joined_run_its_name(ws, db):
    ws.write(scalars(range(3), since=5000), run="other", name=OTHER)
    ws.reload()
    db.join(run="big/*", name="big/version_0")
    (ws.logs / "big").rename(ws.logs / "aside")
    (ws.logs / "big").mkdir()
    (ws.logs / "other").rename(ws.logs / "big/version_0")
    ws.reload()
    assert tags(ws) == [("big/version_0", "loss", 35), ("big/version_0 (2)", "loss", 3)]


def test_undone_pieces_stay_apart_when_they_move(ws, db):
    write_piece(ws, 5, job="small")
    ws.reload()
    db.join(regex=REGEX)
    db.join(undo=True, run="big")
    (ws.logs / "big").rename(ws.logs / "huge")
    ws.reload()
    assert runs(ws) == ["huge/version_0", "huge/version_1", "small"]


def test_undoing_a_join_by_hand_leaves_a_waiting_rule(ws, db):
    ws.write(logs.scalar(0), run="other")
    ws.reload()
    db.join(regex=r"(.*)/part_\d")
    db.join(run="big/*", name="big")
    db.join(undo=True, run="big")
    ws.write(logs.scalar(1), run="later/part_0")
    ws.reload()
    assert runs(ws) == ["big/version_0", "big/version_1", "later", "other"]


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (("1700000000.5", logs.hparams({"lr": 1}) + logs.scalar(0)), ("1700000001.5", logs.hparams({"lr": 2}))),
        (("loss_l1", logs.scalar(0)), ("loss_l1", logs.scalar(0, tag="accuracy"))),
    ],
    ids=["a second trial", "a second tag"],
)
def test_a_sub_run_that_turns_out_to_be_a_run_is_let_go(ws, first, then):
    ws.write(scalars(range(3), "total"), run="sweep")
    ws.write(first[1], run=f"sweep/{first[0]}")
    ws.reload()
    assert dbimport.open(ws.db).join(sub_runs=True)
    ws.append(then[1], run=f"sweep/{then[0]}")
    ws.reload()
    views = [*logs.VIEWS, "settings"]
    assert logs.dump(ws.db, views) == ws.clean_import(views)


def test_readmitting_a_parent_mentions_the_sub_runs_that_were_removed_with_it(ws, caplog):
    ws.write(logs.scalar(0), run="job")
    ws.write(logs.scalar(1), run="job/eval")
    ws.reload()
    db = dbimport.open(ws.db)
    db.join(sub_runs=True)
    db.remove(run="job")
    assert db.readmit(run="job") == [("exp", "job")] and "'job/eval'" in caplog.text


@pytest.mark.parametrize("name", ["seed", "seed_everything", "manualSeed", "env.seeds"])
def test_runs_that_differ_in_any_kind_of_seed_are_not_suggested(ws, name):
    for seed in range(2):
        write_piece(ws, seed)
        ws.write(f"{name}: {seed}".encode(), run=f"big/version_{seed}", name="config.yaml")
    ws.reload()
    assert dbimport.open(ws.db).join(suggest=True) == []


@pytest.mark.parametrize(
    ("last_steps", "expected"),
    [
        ((610, 1000), []),  # the first seed crashed and is resumed, after the second has finished
        ((610, 610), []),
        ((1000, 610), [["1", "resumed"]]),
    ],
)
def test_a_run_that_could_go_on_from_either_of_two_seeds(ws, last_steps, expected):
    for seed, last_step in enumerate(last_steps):
        ws.write(scalars(range(9, last_step, 10), since=1000 + 2000 * seed), run=str(seed))
    ws.write(scalars(range(599, 1000, 10), since=6000), run="resumed")
    ws.reload()
    assert [each["pieces"] for each in dbimport.open(ws.db).join(suggest=True)] == expected


def test_a_joined_run_that_clashes_in_a_merge_can_be_renamed_out_of_the_way(ws, db):
    db.join(run="*", name="big")
    ws.write(logs.scalar(0), run="big")
    other = ws.path / "other.db"
    dbimport.reload(ws.logs, other, name="exp", exclude=["version_*"])
    with pytest.raises(DbImportError, match="names clash"):
        dbimport.merge(other, ws.db)
    db.rename_run("big", "resumed")
    dbimport.merge(other, ws.db)
    assert tags(ws) == [("big", "loss", 1), ("resumed", "loss", 35)]


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("own_steps", [5, 100])
def test_pieces_that_share_a_copied_file_are_told_apart_when_they_move(ws, joined, own_steps):
    original = ws.write(scalars(range(20)), run="big/version_9")
    ws.reload()
    ws.write(original.read_bytes(), run="big/version_10")  # it is listed first
    ws.write(scalars(range(20, 20 + own_steps), since=2000), run="big/version_10", name=OTHER)
    ws.reload()
    db = dbimport.open(ws.db)
    if joined:
        db.join(regex=REGEX)
    (ws.logs / "big").rename(ws.logs / "huge")
    ws.reload()
    if joined:
        assert tags(ws) == [("huge", "loss", 20 + own_steps)]
        db.join(undo=True)
    assert logs.dump(ws.db) == ws.clean_import()


def test_a_watch_with_the_import_op_follows_joins_moves_and_removals(ws, db):
    arguments = ("watch", "logs", "--sink", "import-op", "--interval", 0.05, "--max-interval", 0.1)
    with logs.Daemon(ws, *arguments) as daemon:
        daemon.says("up to date")
        db.join(regex=REGEX)
        write_piece(ws, 2)
        logs.eventually(lambda: tags(ws) == [("big", "loss", 50)])
        (ws.logs / "big").rename(ws.logs / "old")
        logs.eventually(lambda: tags(ws) == [("old", "loss", 50)])
        write_piece(ws, 7)
        logs.eventually(lambda: tags(ws) == [("big", "loss", 20), ("old", "loss", 50)])
        db.remove(run="old")
        write_piece(ws, 8)
        logs.eventually(lambda: tags(ws) == [("big", "loss", 35)])
        db.readmit(run="old/*")
        logs.eventually(lambda: tags(ws) == [("big", "loss", 35), ("old", "loss", 50)])
        db.join(undo=True)
    assert logs.dump(ws.db) == ws.clean_import()
