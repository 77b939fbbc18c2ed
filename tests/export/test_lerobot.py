import json

import numpy as np
import pytest

from cml_robot.export import lerobot, statistics

parquet = pytest.importorskip("pyarrow.parquet")


def test_episodes_spread_over_files_and_chunks_are_found_from_the_index(tmp_path, monkeypatch):
    for name, value in {"_FILE_MEGABYTES": 0, "_FILES_A_CHUNK": 2, "_EPISODES_A_FILE": 2}.items():
        monkeypatch.setattr(lerobot, name, value)
    rng = np.random.default_rng(0)
    actions = [rng.normal(size=(length, 2)).astype(np.float32) for length in (5, 9, 2, 7, 4)]
    lerobot.write_dataset(
        tmp_path, ({"action": each} for each in actions), {"action": "ab"}, 10, "wave", "arm"
    )

    info = json.loads((tmp_path / "meta/info.json").read_text())
    assert (info["total_episodes"], info["total_frames"], info["splits"]) == (5, 27, {"train": "0:5"})
    rows = []
    for path in sorted(tmp_path.glob("meta/episodes/*/*.parquet")):
        for row in parquet.read_table(path).to_pylist():
            place = row["meta/episodes/chunk_index"], row["meta/episodes/file_index"]
            assert path.match("chunk-{:03d}/file-{:03d}.parquet".format(*place))
            rows.append(row)
    assert [row["episode_index"] for row in rows] == list(range(5))
    for row, wanted in zip(rows, actions):
        file = info["data_path"].format(
            chunk_index=row["data/chunk_index"], file_index=row["data/file_index"]
        )
        frames = parquet.read_table(tmp_path / file).to_pydict()
        assert frames.keys() == info["features"].keys()
        assert frames["action"] == wanted.tolist()
        assert frames["index"] == list(range(row["dataset_from_index"], row["dataset_to_index"]))
        np.testing.assert_allclose(frames["timestamp"], np.arange(row["length"]) / 10, atol=1e-6)
        np.testing.assert_allclose(row["stats/action/mean"], wanted.mean(axis=0), atol=1e-6)
    assert rows[-1]["data/chunk_index"] == 2

    whole = np.concatenate(actions)
    stats = json.loads((tmp_path / "meta/stats.json").read_text())["action"]
    wanted = {
        "min": whole.min(0),
        "max": whole.max(0),
        "mean": whole.mean(0),
        "std": whole.std(0),
        "count": [27],
    }
    wanted |= {f"q{percent:02d}": np.percentile(whole, percent, axis=0) for percent in (1, 10, 50, 90, 99)}
    assert stats.keys() == wanted.keys()
    for key, values in wanted.items():
        np.testing.assert_allclose(stats[key], values, atol=1e-6)

    tasks = parquet.read_table(tmp_path / "meta/tasks.parquet")
    assert tasks.to_pylist() == [{"task_index": 0, "task": "wave"}]
    assert tasks.schema.pandas_metadata["index_columns"] == ["task"]


def test_quantiles_of_many_frames_come_from_an_even_sample(monkeypatch):
    monkeypatch.setattr(statistics, "_MOST_KEPT", 100)
    first, *rest = np.array_split(np.arange(5000.0)[:, None], 137)
    gathered = statistics.Statistics(first)
    for frames in rest:
        gathered.add(frames)
    assert sum(map(len, gathered._kept)) <= 100
    assert gathered.to_dict()["q90"] == pytest.approx([4500], abs=64)
    assert gathered.to_dict()["std"] == pytest.approx([np.arange(5000).std()])
