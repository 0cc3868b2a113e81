import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import lookalike
from benchmarks.logs import clean_tables
from lookalike.compute.devices import CPU, assigned_device
from lookalike.compute.threads import granted_cores, in_threads
from lookalike.config.data import DataSettings
from lookalike.config.settings import Settings
from lookalike.core.errors import InputError
from lookalike.data.column_threads import MIN_ROWS, map_columns
from lookalike.evaluation.backtest import backtest
from lookalike.store.encoding import encode_log


@pytest.fixture
def two_cores():
    torch_threads = torch.get_num_threads()
    arrow_threads = pa.cpu_count()
    torch.set_num_threads(2)
    pa.set_cpu_count(2)
    yield
    torch.set_num_threads(torch_threads)
    pa.set_cpu_count(arrow_threads)


def test_jobs_run_side_by_side_with_the_callers_modes_and_leave_its_threads_as_they_were(two_cores):
    both = threading.Barrier(2, timeout=20)

    def work(job):
        both.wait()
        return job, torch.get_num_threads(), torch.is_inference_mode_enabled(), assigned_device.get()

    with assigned_device.set(CPU), torch.inference_mode():
        assert in_threads(work, range(4)) == [(job, 1, True, CPU) for job in range(4)]
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 2


def test_granted_cores_run_jobs_side_by_side_and_are_not_granted_again_within_them(two_cores):
    both = threading.Barrier(2, timeout=20)

    def work(_):
        both.wait()
        return set(in_threads(lambda _: threading.get_ident(), range(3))) == {threading.get_ident()}

    torch.set_num_threads(1)
    with granted_cores.set(2):
        assert in_threads(work, range(2)) == [True, True]
    assert torch.get_num_threads() == 1


def test_a_jobs_error_reaches_the_caller(two_cores):
    def work(job):
        raise InputError(f"Job {job} is bad.")

    with pytest.raises(InputError, match="Job 0"):
        in_threads(work, range(3))


def test_a_model_scores_the_same_on_one_core_and_on_two(log, prior, two_cores):
    rows = np.arange(len(log.events))
    side_by_side = prior.logits(log.events, rows), *prior.effects(log.events, rows)
    torch.set_num_threads(1)
    np.testing.assert_equal((prior.logits(log.events, rows), *prior.effects(log.events, rows)), side_by_side)


def test_campaigns_are_customized_the_same_on_one_core_and_on_two(log, prior, settings, two_cores):
    # Reserving all rows skips catching up, whose floating-point results depend on the number of threads.
    settings = replace(settings, promote=replace(settings.promote, reserve=1))
    side_by_side = backtest(prior, log, settings).ctr
    torch.set_num_threads(1)
    alone = backtest(prior, log, settings).ctr
    assert np.abs(alone["customized"] - alone["prior"]).max() > 0.001
    np.testing.assert_allclose(side_by_side["customized"], alone["customized"], atol=1e-6)


def test_audiences_are_the_same_on_one_core_and_on_two(finished, two_cores, monkeypatch):
    monkeypatch.setattr("lookalike.audiences.ranking.SCORING_ROWS", 200)
    live = lookalike.load(finished)
    campaigns = live.targets.active.tolist()
    side_by_side = [live.table(audience) for audience in live.audiences(campaigns)]
    torch.set_num_threads(1)
    assert len(side_by_side) == 6
    assert [live.table(audience) for audience in live.audiences(campaigns)] == side_by_side


def test_only_long_columns_are_worked_on_side_by_side(two_cores):
    both = threading.Barrier(2, timeout=20)

    def work(column):
        both.wait()
        return column

    assert list(map_columns(work, range(6), MIN_ROWS)) == list(range(6))
    assert set(map_columns(lambda _: threading.get_ident(), range(6), 1)) == {threading.get_ident()}


def test_a_log_gets_the_same_codes_and_notes_on_one_core_and_on_two(tmp_path, two_cores, caplog):
    random = np.random.default_rng(0)
    sizes = {"click": 2, "user": 3000, "campaign": 5, "age": 80, "spend": 500, "city": 40}
    frame = pd.DataFrame({name: random.integers(size, size=2 * MIN_ROWS) for name, size in sizes.items()}).astype(str)
    frame.loc[0, ["age", "spend"]] = "unknown"
    frame.assign(tags=frame.city + "|" + frame.campaign).to_csv(tmp_path / "events.csv", index=False)
    fields = {"spend": "number", "age": "number", "city": "category", "tags": "list(|)"}
    settings = Settings(data=DataSettings(user_id="user", campaign="campaign", user_fields=fields))

    def encoded():
        caplog.clear()
        log = encode_log(clean_tables(tmp_path, settings), settings)
        codes = {name: column.codes for name, column in log.events.own.items()}
        return codes, log.marks, log.parts, caplog.messages

    side_by_side = encoded()
    assert [message.split("'")[1] for message in caplog.messages] == ["age", "spend"]
    pa.set_cpu_count(1)
    np.testing.assert_equal(encoded(), side_by_side)
