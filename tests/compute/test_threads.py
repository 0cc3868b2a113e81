import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from lookalike.compute.devices import CPU, assigned_device
from lookalike.compute.threads import granted_cores, in_threads
from lookalike.core.errors import InputError


@pytest.fixture
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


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
