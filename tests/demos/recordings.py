"""Writers of generated datasets, in the layouts of the programs that record them."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SO101 = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")
SO101_NAMES = [f"{name}.pos" for name in (*SO101, "gripper")]
RANGES = np.array([2549, 2303, 2205, 2287, 3835])  # encoder counts


def write_lerobot(root, episodes, names, version=3, fps=30, per_file=2):
    """``episodes`` are states (N, K). The actions are those plus 0.01."""
    (root / "data/chunk-000").mkdir(parents=True)
    (root / "meta").mkdir()
    features = {key: {"dtype": "float32", "names": names} for key in ("observation.state", "action")}
    info = {"codebase_version": f"v{version}.0", "fps": fps, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info))
    tables = []
    rows = []
    for number, states in enumerate(episodes):
        kind = pa.list_(pa.float32(), states.shape[1] if version == 3 else -1)
        columns = {
            "action": pa.array((states + 0.01).tolist(), kind),
            "observation.state": pa.array(states.tolist(), kind),
            "timestamp": (np.arange(len(states)) / fps).astype(np.float32),
            "episode_index": [number] * len(states),
        }
        tables.append(pa.table(columns))
        rows.append({"episode_index": number, "tasks": ["wave"], "length": len(states)})
    if version == 2:
        (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))
        for number, table in enumerate(tables):
            pq.write_table(table, root / f"data/chunk-000/episode_{number:06d}.parquet")
        return root
    for file, first in enumerate(range(0, len(tables), per_file)):
        pq.write_table(
            pa.concat_tables(tables[first : first + per_file]),
            root / f"data/chunk-000/file-{file:03d}.parquet",
        )
        for row in rows[first : first + per_file]:
            row.update({"data/chunk_index": 0, "data/file_index": file})
    (root / "meta/episodes/chunk-000").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(rows), root / "meta/episodes/chunk-000/file-000.parquet")
    return root


def servo_values(radians, unit):
    """Five joints (N, 5) as LeRobot's motor bus reports them, and the radians that those whole counts stand for."""
    counts = np.round(radians * 4095 / (2 * np.pi) + RANGES / 2)
    degrees = (counts - RANGES / 2) * 360 / 4095
    return (degrees if unit == "deg" else counts / RANGES * 200 - 100), np.radians(degrees)


def folded_episode():
    """Radians (240, 5) from a fold with the elbow at 1.69 to a pick and back, and a jaw (240,) from 0 to 100."""
    fold = [0, -1.62, 1.69, 1.3, -1.4]
    keys = np.array(
        [
            fold,
            fold,
            [-0.6, 0.1, 0.5, 0.7, -2.1],
            [-0.6, 0.1, 0.5, 0.7, -2.1],
            [0.1, -0.3, 0.6, 1, -1.6],
            fold,
            fold,
        ]
    )
    phase = np.interp(np.arange(240), [0, 15, 80, 110, 160, 225, 239], range(7))
    phase -= np.sin(2 * np.pi * phase) / (2 * np.pi)
    radians = np.column_stack([np.interp(phase, range(7), joint) for joint in keys.T])
    jaw = np.interp(np.arange(240), [50, 60, 85, 100, 158, 165, 170, 175], [2, 40, 40, 10, 10, 19, 19, 2])
    return radians, jaw


def write_small_arm(path):
    """An arm of balls with the SO-101's joint names and limits."""
    links = ["base", *(f"link{number}" for number in range(5))]
    ball = '<collision><geometry><sphere radius="0.02"/></geometry></collision>'
    text = "".join(f'<link name="{name}">{ball}</link>' for name in links)
    for name, parent, child, axis, limit in zip(
        SO101, links, links[1:], ("0 0 1", *["0 1 0"] * 3, "0 0 1"), (1.92, 1.745, 1.69, 1.658, 2.74)
    ):
        text += (
            f'<joint name="{name}" type="revolute"><parent link="{parent}"/><child link="{child}"/><axis xyz="{axis}"/>'
            f'<origin xyz="0 0 0.1"/><limit lower="-{limit}" upper="{limit}" velocity="5" effort="9"/></joint>'
        )
    path.write_text(f'<robot name="small">{text}</robot>')
    return path


def write_so101_dataset(root, unit="normalised"):
    radians, jaw = folded_episode()
    return write_lerobot(root, [np.column_stack([servo_values(radians, unit)[0], jaw])], SO101_NAMES)
