"""A job that is typed in: its measured step, on other hardware."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icmodel as ic
from tests.notes import codes, refused

SLOW = ic.Cluster("dgx-h100", 4, network="roce-100", nics_per_node=1)
FAST = SLOW.replace(network="roce-400")
GATHERS = ic.Traffic("all_gather", "200 MB", count=48)


def gathers_on(cluster):
    return 48 * ic.collective("all_gather", "200 MB", cluster).time


def test_exposed_traffic_is_taken_out_and_put_back_at_the_new_rate():
    job = ic.Job(SLOW, "1.4 s", [GATHERS.replace(overlap=0)])
    assert job.communication_time == job.exposed_time == pytest.approx(gathers_on(SLOW))
    moved = job.on(FAST)
    assert moved.time == pytest.approx(1.4 - gathers_on(SLOW) + gathers_on(FAST))
    assert moved.speedup == pytest.approx(1.4 / moved.time)
    assert moved.explain().value == pytest.approx(moved.time)
    assert job.limit.time == pytest.approx(1.4 - gathers_on(SLOW))
    assert job.on(SLOW).interval == pytest.approx((1.4, 1.4))


def test_hidden_traffic_gains_nothing_until_it_outgrows_the_compute():
    job = ic.Job(FAST, "1.4 s", [GATHERS.replace(overlap=1)])
    assert job.limit.time == job.on(SLOW).time == pytest.approx(1.4)
    slowest = SLOW.replace(network="roce-25")
    assert job.on(slowest).time == pytest.approx(gathers_on(slowest))


def test_an_unknown_overlap_widens_the_range_to_no_gain_and_says_so():
    job = ic.Job(SLOW, "2 s", [GATHERS])
    assert job.on(FAST).interval[1] == pytest.approx(2)
    assert "overlap-unknown" in codes(job.on(FAST).caveats)
    known = job.replace(traffic=[GATHERS.replace(overlap=0)])
    assert known.on(FAST).interval[1] < 1.7


def test_a_step_on_one_gpu_scales_as_data_parallel_does():
    alone = ic.Job(ic.Cluster("dgx-a100", gpus_per_node=1), 0.3, ic.Traffic.ddp("400 MB"))
    many = ic.Cluster("dgx-a100", 8)
    assert alone.on(many).time == pytest.approx(ic.data_parallel("400 MB", 0.3, many).time)


def test_a_group_inside_a_node_does_not_feel_the_network():
    job = ic.Job(SLOW, 1, [ic.Traffic("all_reduce", "100 MB", count=100, group=8)])
    assert job.on(FAST).time == pytest.approx(1)
    assert job.limit.time < 1


def test_the_usual_forms_move_the_bytes_that_they_should():
    def volume(traffic):
        return {each.collective: each.size * each.per_step for each in traffic}

    assert volume(ic.Traffic.ddp("1 GB", sync_every=4)) == pytest.approx({"all_reduce": 0.25e9})
    assert volume(ic.Traffic.fsdp("2 GB", gradient_size="4 GB")) == pytest.approx(
        {"all_gather": 4e9, "reduce_scatter": 4e9}
    )
    assert volume(ic.Traffic.embeddings("80 MB")) == {"all_to_all": 160e6}
    assert volume(ic.Traffic.weight_sync("16 GB", senders=16, receivers=16)) == {
        "send_recv": 1e9,
        "all_gather": 16e9,
    }


def test_what_cannot_have_been_measured_is_refused():
    with refused("traffic-exceeds-step"):
        ic.Job(SLOW, "100 ms", [GATHERS])
    with refused("group-too-large"):
        ic.Job(SLOW, 1, [ic.Traffic("all_reduce", 8, group=64)])


def test_another_gpu_is_called_a_guess():
    moved = ic.Job(SLOW, "1.4 s", [GATHERS]).on(SLOW.replace(node="dgx-b200"))
    assert "other-gpu" in codes(moved.caveats)
    assert moved.time < 1.4


@given(
    size=st.floats(1e3, 1e9),
    step=st.floats(0.5, 10),
    overlap=st.none() | st.floats(0, 1),
    rates=st.lists(st.floats(1e9, 1e11), min_size=2, max_size=2).map(sorted),
)
def test_a_faster_link_is_never_slower_nor_faster_than_the_limit(size, step, overlap, rates):
    job = ic.Job(SLOW, step, ic.Traffic.ddp(size, overlap=overlap))
    slower, faster = (
        job.on(SLOW.replace(network=SLOW.link.replace(bandwidth=rate))) for rate in rates
    )
    assert slower.time * (1 + 1e-9) >= faster.time >= job.limit.time * (1 - 1e-9) > 0
    assert 0 < faster.interval[0] <= faster.time <= faster.interval[1]


def test_compare_the_odds_and_the_report_take_a_job():
    job = ic.Job(SLOW, "1.4 s", [GATHERS.replace(overlap=0)])
    clusters = {"100G": SLOW, "400G": FAST}
    frame = ic.compare(job, clusters, steps=86_400)
    assert frame["days"].to_list() == pytest.approx([1.4, job.on(FAST).time])
    assert frame["network_cost"].to_list() == [SLOW.fabric.cost, FAST.fabric.cost]
    odds = ic.sensitivity(job, clusters, steps=86_400)
    assert odds.chances.sort("cheapest")["name"][-1] == "400G"
    assert "400G" in ic.charts.report(job, clusters, steps=86_400)


def test_a_link_pays_only_by_what_it_gains():
    bound, free = (
        ic.studies.faster_links(ic.Job(SLOW, "1.4 s", ic.Traffic.fsdp(size)))[1:]
        for size in ("3 GB", "1 MB")
    )
    assert bound["pays"].all()
    assert not free["pays"].any()  # though InfiniBand is usually given fewer staff
    assert bound["gain_low"].min() >= 0


@pytest.mark.parametrize("every", [1, 8])
@pytest.mark.parametrize("overlap", [0, 0.5, 0.99, 1])
def test_with_its_compute_a_job_agrees_with_data_parallel(overlap, every):
    settings = {"overlap": overlap, "sync_every": every}
    slow, fast = (ic.data_parallel("10 GB", 0.5, each, **settings).time for each in (SLOW, FAST))
    job = ic.Job(SLOW, slow, ic.Traffic.ddp("10 GB", **settings), compute_time=0.5)
    assert job.on(FAST).time == pytest.approx(fast, rel=0.01)
    assert job.limit.interval[0] >= 0.5


def test_hidden_traffic_that_fills_the_step_is_not_said_to_cost_nothing():
    moved = ic.Job(SLOW, 1.9, ic.Traffic.ddp("10 GB", overlap=1)).on(FAST)
    assert moved.interval[0] < 0.65 < moved.time < 1.5
    assert "traffic-fills-step" in codes(moved.caveats)


@pytest.mark.parametrize("time", [None, "25 ms"])
def test_a_step_that_is_all_compute_has_hidden_its_traffic(time):
    job = ic.Job(SLOW, 1.4, GATHERS.replace(time=time), compute_time=1.35)
    assert job.communication_time > 0.7
    assert job.limit.interval[0] >= 1.35
    assert job.on(SLOW.replace(network="tcp-10")).interval[0] > 3


@pytest.mark.parametrize("receivers", [1, 2, 8])
def test_a_weight_sync_through_one_port_takes_as_long_for_any_receivers(receivers):
    job = ic.Job(SLOW, 100, ic.Traffic.weight_sync("16 GB", senders=8, receivers=receivers))
    assert job.collectives["expected"][0] == pytest.approx(16e9 / 12.5e9, rel=0.2)
    with refused("group-too-large"):
        job.replace(traffic=ic.Traffic.weight_sync("16 GB", senders=30, receivers=30))


def test_the_explorer_leaves_a_job_on_its_cluster():
    job = ic.Job(ic.Cluster("dgx-a100", 4), 1.4, ic.Traffic.fsdp("3 GB"))
    assert ic.widgets.faster_link(traces=job).result.equals(ic.studies.faster_links(job))


def test_megabytes_are_not_taken_for_bytes():
    with refused("tiny-bucket"):
        ic.Traffic.ddp("1 GB", bucket_size=25)
