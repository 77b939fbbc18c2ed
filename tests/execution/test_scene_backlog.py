import math

from cml_robot.execution import scene_backlog
from cml_robot.execution.scene_backlog import Loss, SceneBacklog


def read(backlog):
    batch = backlog.take()
    backlog.finish()
    return batch


def test_a_flood_is_one_batch_with_every_marker_and_the_newest_yaml():
    backlog = SceneBacklog()
    messages = [b"%d" % number for number in range(500)]
    for arrived, message in enumerate(messages):
        backlog.add_markers(message, arrived)
        backlog.add_written(message, arrived)
    batch = read(backlog)
    assert (batch.markers, batch.written, batch.since) == (messages, b"499", 0)
    assert not backlog.pending


def test_the_oldest_unread_message_sets_the_clock():
    backlog = SceneBacklog()
    backlog.add_written(b"a", 1.0)
    backlog.take()
    awaited = backlog.newest
    backlog.add_written(b"b", 2.0)
    assert backlog.since == 1.0 and not backlog.has_finished(awaited)
    backlog.finish()
    assert backlog.since == 2.0
    assert backlog.has_finished(awaited) and not backlog.has_finished(backlog.newest)
    read(backlog)
    assert backlog.since == math.inf and backlog.has_finished(backlog.newest)


def test_a_repetition_is_news_only_after_a_loss():
    def repeat():
        backlog.add_written(b"a", 0.0)
        backlog.add_markers(b"m", 0.0)

    backlog = SceneBacklog()
    repeat()
    read(backlog)
    repeat()
    assert not backlog.pending
    backlog.lose_all_read(Loss("gone"))
    repeat()
    batch = read(backlog)
    assert (batch.written, batch.markers) == (b"a", [Loss("gone"), b"m"])


def test_only_a_topic_that_has_spoken_is_lost():
    backlog = SceneBacklog()
    backlog.add_written(b"a", 0.0)
    read(backlog)
    backlog.lose_all_read(Loss("gone"))
    batch = read(backlog)
    assert (batch.written, batch.markers) == (Loss("gone"), [])


def test_markers_beyond_the_limit_are_a_loss(monkeypatch):
    monkeypatch.setattr(scene_backlog, "MAX_WAITING_BYTES", 5)
    backlog = SceneBacklog()
    for message in b"123", b"456", b"7":
        backlog.add_markers(message, 0.0)
    loss, kept = read(backlog).markers
    assert "waited to be read" in loss.cause and kept == b"7"


def test_only_a_report_of_objects_is_not_urgent():
    backlog = SceneBacklog()
    backlog.add_markers(b"m", 1.0, "objects")
    assert (backlog.since, backlog.urgent_since) == (1.0, math.inf)
    backlog.take()
    backlog.add_markers(b"m", 2.0)
    assert (backlog.since, backlog.urgent_since) == (1.0, 2.0)


def test_a_repetition_is_news_after_a_job():
    backlog = SceneBacklog()
    backlog.add_written(b"a", 0.0)
    backlog.end_job(4, 1.0)
    assert read(backlog).final_stage == 4
    backlog.add_written(b"a", 2.0)
    assert read(backlog).written == b"a"
