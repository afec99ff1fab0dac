"""A calibration moves only what its runs can tell, and results say when one was dropped."""

import pickle

import numpy as np
import pytest

import icmodel as ic
from icmodel.accuracy import measurements
from icmodel.clusters.storage import as_toml
from tests.depth import sampled, thorough
from tests.notes import refused

NODE = ic.Cluster("dgx-h100")
PAIR = ic.Cluster("dgx-h100", 2)
SWEEP = 4.0 ** np.arange(3, 17)
SIZES = 1000 * 10.0 ** np.arange(8)  # 1 kB to 10 GB, none of them a power of two
SLOW = ic.Calibration(network_bandwidth=0.25, compute_speed=0.8)
MEASURED = PAIR.replace(calibration=SLOW)
PLAN = ic.Plan(seq_len=4096, global_batch=64, zero=3)


def run_on(cluster, sizes=SWEEP, settings=None, **factors):
    truth = cluster.replace(calibration=ic.Calibration(**factors))
    return ic.Benchmark("all_reduce", sizes, ic.all_reduce(sizes, truth, settings=settings).time)


def moved_on_16_nodes(calibrated, sizes):
    larger = calibrated.replace(nodes=16)
    plain = larger.replace(calibration=None)
    return ic.all_reduce(sizes, larger).time / ic.all_reduce(sizes, plain).time


def assert_moves_no_more_than_measured(benchmarks, cluster):
    calibrated = ic.calibrate(benchmarks, cluster)
    for size, moved in zip(SIZES, moved_on_16_nodes(calibrated, SIZES), strict=True):
        ratios = [0.9, 1.1]
        for run in benchmarks:
            doublings = np.abs(np.log2(np.maximum(run.sizes, 1) / size))
            near = doublings <= max(doublings.min(), 3)
            ratios += list(
                (run.times / ic.collective(run.collective, run.sizes, cluster).time)[near]
            )
        assert min(ratios) * 0.999 <= moved <= max(ratios) * 1.001, size
    return calibrated


def series_named(name):
    return next(each for each in measurements.collective_series() if each.name == name)


@pytest.mark.parametrize(
    "number",
    sampled(["01", "02", "03", "08", "09", "10", "11", "15", "20", "30"], quick=["01", "20"]),
)
def test_a_healthy_sample_moves_a_larger_job_no_more_than_it_differs(shared, shared_rows, number):
    index = shared_rows("samples/benchmarks/index.csv")
    row = next(each for each in index if each["file"].startswith(number))
    collective = None if ";" in row["collective"] else row["collective"]
    log = shared / "samples/benchmarks" / row["file"]
    cluster = series_named(row["series"].split(";")[0]).cluster
    benchmarks = ic.read_benchmarks(log, collective=collective)
    calibrated = assert_moves_no_more_than_measured(benchmarks, cluster)
    assert moved_on_16_nodes(calibrated, ["1 GiB", "8 GiB"]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "name",
    sampled(
        ["sophia-a100-2x8-a2a", "aws-p5-2x8-ar", "xxrjun-h100-10x8-rs", "aic-a100-1x2-ag"],
        quick=["aws-p5-2x8-ar"],
    ),
)
def test_so_does_a_published_series(name):
    series = series_named(name)
    run = ic.Benchmark(series.collective, series.sizes, series.times)
    assert_moves_no_more_than_measured([run], series.cluster)


def test_large_sizes_leave_the_delays_as_they_were():
    run = run_on(PAIR, ["2 GiB", "8 GiB"], network_bandwidth=0.3)
    found = ic.calibrate(run, PAIR.replace(calibration=ic.Calibration(launch_time=3))).calibration
    assert found.network_bandwidth == pytest.approx(0.3, rel=0.02)
    assert (found.launch_time, found.network_latency) == (3, 1)


def test_small_sizes_leave_the_bandwidths_alone():
    found = ic.calibrate(run_on(PAIR, [8, 64, 512], launch_time=2), PAIR).calibration
    assert (found.network_bandwidth, found.scale_up_bandwidth) == (1, 1)


@pytest.mark.parametrize(
    "factors",
    [
        {"network_bandwidth": 0.5},
        pytest.param({"network_bandwidth": 0.01}, marks=thorough),
        pytest.param({"network_latency": 30}, marks=thorough),
    ],
    ids=str,
)
def test_a_slow_network_reaches_a_larger_job_in_full(factors):
    truth = PAIR.replace(calibration=ic.Calibration(**factors))
    found = ic.calibrate(run_on(PAIR, **factors), PAIR)
    expected = moved_on_16_nodes(truth, SIZES)
    assert moved_on_16_nodes(found, SIZES) == pytest.approx(expected, rel=0.03)


def test_the_fill_measured_in_one_domain_stays_there():
    run = run_on(NODE, pipeline_fill=4).replace(nodes=1)
    found = ic.calibrate(run, NODE)
    assert ic.all_reduce(SWEEP, found).time == pytest.approx(run.times, rel=0.02)
    for cluster in (
        found,
        found.resolved,
        ic.calibrate(run, PAIR),
    ):
        assert moved_on_16_nodes(cluster, SIZES) == pytest.approx(1, abs=0.02)
    assert ic.load_cluster(as_toml(found)) == found


def test_each_run_is_fitted_with_its_own_variables():
    benchmarks = [
        run_on(PAIR, settings={"NCCL_ALGO": name}).replace(settings=(("NCCL_ALGO", name),))
        for name in ("Ring", "Tree")
    ]
    assert moved_on_16_nodes(ic.calibrate(benchmarks, PAIR), SIZES) == pytest.approx(1, abs=0.01)


def test_point_to_point_runs_are_passed_over_unless_there_is_nothing_else():
    write = ic.Benchmark("rdma_write", ["1 MiB"], ["25 us"])
    run = run_on(PAIR, network_bandwidth=0.3)
    assert ic.calibrate([write, run], PAIR) == ic.calibrate(run, PAIR)
    with refused("not-a-collective", "rdma_write"):
        ic.calibrate(write, PAIR)


def notes_on_dropping(result):
    return [note for note in result.caveats if note.code == "calibration-dropped"]


RESULTS = {
    "collective": lambda cluster: ic.all_reduce("1 GiB", cluster),
    "with settings": lambda cluster: ic.all_reduce(
        "1 GiB", cluster, settings="NCCL_IB_QPS_PER_CONNECTION=4"
    ),
    "data parallel": lambda cluster: ic.data_parallel("14 GB", "0.8 s", cluster),
    "training": lambda cluster: ic.training_step("llama3-8b", cluster, PLAN),
    "serving": lambda cluster: ic.inference(
        "llama3-70b", cluster, ic.Deployment(tp=16), batch=8, input_len=512, output_len=128
    ),
    "serving on one GPU": lambda cluster: ic.inference(
        "llama3-8b", cluster, ic.Deployment(tp=1), batch=8, input_len=512, output_len=128
    ),
}


@pytest.mark.parametrize("predict", RESULTS.values(), ids=RESULTS)
def test_results_say_that_fewer_nics_dropped_the_networks_factors(predict):
    result = predict(MEASURED.replace(nics_per_node=4))
    (note,) = notes_on_dropping(result)
    assert "x0.25" in note
    assert "x0.8" not in note  # the factor of the compute speed
    assert notes_on_dropping(pickle.loads(pickle.dumps(result))) == [note]
    assert not notes_on_dropping(predict(MEASURED))


def dropped(cluster):
    return "".join(notes_on_dropping(ic.all_reduce("1 GiB", cluster)))


def test_the_note_lasts_until_the_factors_are_given_or_measured_again():
    other = MEASURED.replace(node="dgx-a100")
    assert "network bandwidth x0.25, compute speed x0.8" in dropped(other)
    assert dropped(other.replace(nodes=8).resolved) == dropped(other)
    assert not dropped(other.replace(calibration=None))
    assert not dropped(MEASURED.replace(nics_per_node=4, calibration=SLOW))
    measured_again = dropped(ic.calibrate(run_on(other, network_bandwidth=0.3), other))
    assert "compute speed" in measured_again
    assert "network bandwidth" not in measured_again


def test_nothing_is_said_of_factors_that_could_not_matter():
    assert not dropped(MEASURED.replace(nodes=1, nics_per_node=4))
    only_compute = PAIR.replace(calibration=ic.Calibration(compute_speed=0.8))
    assert not dropped(only_compute.replace(nics_per_node=4))


def test_the_note_is_no_part_of_the_clusters_value_or_file():
    changed = MEASURED.replace(node="dgx-a100")
    plain = ic.Cluster("dgx-a100", 2)
    assert (changed, hash(changed), repr(changed)) == (plain, hash(plain), repr(plain))
    assert as_toml(changed) == as_toml(plain)


def test_a_nodes_id_is_refused_as_the_cluster():
    with refused("wrong-type"):
        ic.calibrate(ic.Benchmark("all_reduce", "1 GiB", "12 ms"), "dgx-h100")
    with refused("wrong-type"):
        ic.calibrate_step("llama3-8b", "dgx-h100", ic.Plan(seq_len=4096, global_batch=64), "5 s")
