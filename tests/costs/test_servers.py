"""How servers are paid for: racks whole, cards singly, instances by the hour."""

import pytest

import icmodel as ic
from tests.notes import codes, noted, shown_caveats

LOAD = {"input_len": 1024, "output_len": 1024}
JOB = {"seq_len": 1024, "global_batch": 288, "tokens": 1e10, "tp": 1, "pp": 1}


def row_of(cluster, **options):
    return ic.compare("gpt2", {"it": cluster}, **JOB, **options).row(0, named=True)


def notes_on(cluster):
    return shown_caveats("gpt2", {"it": cluster}, **JOB)["it"]


@pytest.mark.parametrize(
    ("nodes", "domain_gpus", "racks"), [(2, None, 1), (18, None, 1), (24, None, 2), (36, 48, 3)]
)
def test_racks_are_bought_whole(nodes, domain_gpus, racks):
    cluster = ic.Cluster("gb200-nvl72", nodes, domain_gpus=domain_gpus)
    row = row_of(cluster)
    tray = ic.node("gb200-nvl72").price
    assert row["capital_cost"] - row["network_cost"] == pytest.approx(racks * 18 * tray)
    assert ("whole-racks" in codes(notes_on(cluster))) == (nodes != 18)


def test_a_two_card_workstation_is_a_quarter_of_the_server():
    server = ic.node("pcie-rtx4090")
    for cluster in (ic.Cluster(server, gpus_per_node=2), ic.Cluster(server.replace(gpus=2))):
        row = row_of(cluster)
        assert (row["capital_cost"], row["power"]) == (server.price / 4, server.power / 4)
        assert "estimated-price" in codes(notes_on(cluster))


def test_the_users_price_is_for_the_cards_that_the_node_has():
    server = ic.node("pcie-rtx4090")
    prices = {"pcie-rtx4090": 40_000}
    assert row_of(ic.Cluster(server, gpus_per_node=2), prices=prices)["capital_cost"] == 10_000
    assert row_of(ic.Cluster(server.replace(gpus=2)), prices=prices)["capital_cost"] == 40_000


def test_a_larger_domain_is_no_larger_rack():
    switched = ic.node("dgx-h100").replace(domain_gpus=256)
    assert row_of(ic.Cluster(switched, 4))["capital_cost"] == 4 * switched.price
    trays = ic.node("gb200-nvl72").replace(domain_gpus=576)
    assert row_of(ic.Cluster(trays, 36))["capital_cost"] == 36 * trays.price


def test_a_tray_that_serves_pays_its_share_of_the_rack():
    tray = ic.node("gb200-nvl72")
    clusters = {"racked": ic.Cluster(tray), "alone": ic.Cluster(tray.replace(rack_nodes=None))}
    racked, alone = ic.compare("llama3-8b", clusters, **LOAD)["cost_per_million_tokens"]
    assert racked == pytest.approx(alone)


def test_a_servers_purchase_price_is_never_read_as_its_rent():
    rented = ic.Cluster(ic.node("dgx-h100").replace(rented=True, hourly_price=20))
    row = row_of(rented, prices={"dgx-h100": 280_000})
    assert row["run_cost"] == pytest.approx(20 * 24 * row["days"])
    assert row_of(ic.Cluster(ic.node("dgx-h100").replace(rented=True)))["run_cost"] is None


def test_a_baseboard_is_bought_whole():
    row = row_of(ic.Cluster("dgx-h100", gpus_per_node=2))
    assert row["capital_cost"] == ic.node("dgx-h100").price


def test_an_instance_costs_its_rent_and_has_no_fabric_to_buy():
    row = row_of(ic.Cluster("p5en.48xlarge", 4))
    assert (row["capital_cost"], row["network_cost"]) == (0, 0)
    assert row["run_cost"] == pytest.approx(4 * 63.296 * 24 * row["days"])
    assert "2026-07-20" in row["caveats"]
    discounted = row_of(ic.Cluster("p5en.48xlarge", 4), prices={"p5en.48xlarge": 30})
    assert discounted["run_cost"] == pytest.approx(4 * 30 * 24 * row["days"])


def test_an_instance_without_a_price_has_no_run_cost():
    cluster = ic.Cluster("p5e.48xlarge", 4)
    assert row_of(cluster)["run_cost"] is None
    assert noted(notes_on(cluster), "no-price", "p5e.48xlarge")


def test_serving_on_an_instance_costs_its_rent():
    instance = ic.Cluster("p5.48xlarge")
    bought = ic.Cluster(ic.node("dgx-h100").replace(price=55.04 * 5 * 8766, power=0))
    frame = ic.compare("llama3-8b", {"rented": instance, "bought": bought}, **LOAD)
    rented, owned = frame["cost_per_million_tokens"]
    assert rented == pytest.approx(owned, rel=1e-3)


def test_every_instance_has_a_network_and_a_date_for_its_price(tmp_path):
    for row in ic.table("instances").iter_rows(named=True):
        cluster = ic.Cluster(row["id"].upper(), 36)
        assert (cluster.resolved.network, cluster.resolved.nics_per_node) == (
            row["network"],
            row["nics"],
        )
        assert bool(row["usd_per_hour"]) == bool(row["price_date"])
    cluster.save(tmp_path / "rented.toml")
    assert ic.load_cluster(tmp_path / "rented.toml") == cluster
