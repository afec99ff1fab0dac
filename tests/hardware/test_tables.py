from collections import Counter
from pathlib import Path

import pytest

import icmodel as ic
from icmodel.core import files, tables
from tests.notes import refused

DATA = files.bundled("data")

# Data rates in Gb/s: 4x InfiniBand from the IBTA's generations, PCIe x16 as GT/s times coding.
RATES = {
    "ib-sdr": 8,
    "ib-ddr": 16,
    "ib-qdr": 32,
    "ib-fdr": 54.545,
    "ib-edr": 100,
    "ib-hdr": 200,
    "ib-ndr": 400,
    "ib-xdr": 800,
    "ib-gdr": 1600,
}
RATES |= {
    "pcie3": 126.03,
    "pcie4": 252.06,
    "pcie5": 504.12,
    "pcie6": 968,
    "hccs-910": 720,
    "hccs-910b": 7 * 28 * 8,
}
RATES |= {f"nvlink{n}": 8 * rate for n, rate in enumerate((80, 150, 300, 450, 900), 1)}
RATES |= {
    f"{name}-{n}": n
    for name in ("roce", "spectrum-x", "iwarp", "tcp")
    for n in (10, 25, 32, 40, 50, 100, 200, 400, 800)
}
RATES |= {
    "efa-v1": 100,
    "efa-v2": 100,
    "efa-v3": 200,
    "efa-v4": 400,
    "slingshot-11": 200,
    "omni-path-100": 100,
}


def test_data_rates():
    assert {name: ic.link(name).bandwidth * 8 / 1e9 for name in RATES} == pytest.approx(
        RATES, rel=1e-4
    )
    assert ic.link("PCIe4", width=8).bandwidth == pytest.approx(15.754e9, rel=1e-4)


def data_files(pattern):
    return [
        path.relative_to(DATA).with_suffix("").as_posix() for path in sorted(DATA.glob(pattern))
    ]


FIGURES = [name for name in data_files("*.csv") if name != "glossary"]


@pytest.mark.parametrize("name", FIGURES + data_files("measurements/*.csv"))
def test_every_row_has_a_source(name):
    rows = tables.read(name)
    if name == "measurements/collective_points":  # a point's source is that of its series
        series = tables.read("measurements/collective_series")
        rows = rows.join(series, on="series", how="left")
    assert rows["source"].null_count() == 0


@pytest.mark.parametrize("name", data_files("priors/*.csv"))
def test_every_start_of_a_fit_has_a_source(name):
    priors = tables.read(name)
    stated = priors.drop_nulls("start") if "start" in priors.columns else priors
    assert stated["source"].null_count() == 0


def test_every_node_and_usual_part_has_a_dated_price():
    usual = ic.table("links").filter(kind="network")
    prices = ic.table("prices").drop_nulls()
    assert {*ic.table("nodes")["id"], *usual["switch"], *usual["nic"]} <= set(prices["item"])


@pytest.mark.parametrize("catalog", ["catalog_ids.csv", "more/catalog_ids.csv"])
def test_catalog_nodes_are_all_there(shared_rows, catalog):
    for row in shared_rows(f"hardware/{catalog}"):
        node = ic.node(row["id"])
        assert (node.gpus, node.network.id if node.network else "", node.nics or 0) == (
            int(row["gpus"]),
            row["usual_network"],
            int(row["usual_nics"] or 0),
        )


@pytest.mark.parametrize(
    "reference",
    [
        "collective_points.csv",
        "collective_series.csv",
        "training_runs.csv",
        "training_sweep.csv",
        "inference_runs.csv",
        "link_pairs.csv",
        "peer_predictions.csv",
        "more/collective_points.csv",
        "more/collective_series.csv",
        "more/fabric_effects.csv",
        "more/serving_runs.csv",
        "h100/adamw_fp32.csv",
        "h100/layer_bf16.csv",
        "h100/pcie_copy.csv",
    ],
)
def test_every_reference_measurement_is_shipped_unchanged(shared_rows, reference):
    theirs = shared_rows(f"measurements/{reference}")
    ours = shared_rows((DATA / "measurements" / Path(reference).name).resolve())
    columns = [name for name in theirs[0] if name in ours[0] and name != "fault"]

    def tally(rows):
        return Counter(tuple(row[name] for name in columns) for row in rows)

    assert not tally(theirs) - tally(ours)


@pytest.mark.parametrize("name", ["collective_series", "training_runs"])
def test_no_measurement_takes_the_name_of_another(name):
    assert tables.read(f"measurements/{name}").to_series().is_unique().all()


def test_unknown_id_suggests_the_nearest():
    with refused("unknown-name", "'dgx-h100'", field="node"):
        ic.Cluster("dgx-h10")


def test_transfers():
    link = ic.Link("test", family="pcie", bandwidth="10 GB/s", latency="1 ms", efficiency=0.5)
    assert ic.transfer_time("1 GB", link, messages=10) == pytest.approx(0.21)
    assert ic.transfer_time("1 GB", link, via_host=True) == pytest.approx(0.002 + 0.2 / 0.87)
    assert ic.transfer_time("1 GB", "ib-ndr", via_host=True, host_link=link) == pytest.approx(
        0.202, rel=1e-4
    )
    assert link.half_bandwidth_size / ic.transfer_time(
        link.half_bandwidth_size, link
    ) == pytest.approx(2.5e9)


def test_pcie_copies_are_near_the_h100s():
    copies = tables.read("measurements/pcie_copy")
    predicted = ic.transfer_time(copies["size_bytes"].to_numpy(), "pcie5")
    measured = copies["time_us"].to_numpy() * 1e-6
    assert abs(predicted / measured - 1).mean() < 0.15
