"""Training that can be trusted: killed, resumed, shared between processes, or diverging."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import toy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy import CPU, RECIPE, Bounded, table

from handkb.core.method import train
from handkb.core.tensor_file import load_tensors
from handkb.support.errors import InputError, TrainingError
from handkb.support.files import atomic


def script(*arguments, launcher=(), **environment):
    command = [sys.executable, *launcher, toy.__file__, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


def result(folder, rank=0):
    return json.loads((folder / f"result-{rank}.json").read_text())


class Stop(Exception):
    pass


class Interrupted(Bounded):
    steps_left = -1

    def predict(self, model, inputs):
        self.steps_left -= 1
        if self.steps_left == 0:
            raise Stop
        return super().predict(model, inputs)


def test_a_run_stopped_at_any_step_ends_with_the_same_weights(tmp_path):
    task = Interrupted(dropout=0.2)
    unbroken = train(task, table(), RECIPE, tmp_path / "unbroken", CPU)
    passes = -1 - task.steps_left
    assert passes > 70
    for stop in range(1, passes + 1, 2):  # Both stages, the Laplace fit, and the measurements between rounds.
        task.steps_left = stop
        with pytest.raises(Stop):
            train(task, table(), RECIPE, tmp_path / str(stop), CPU)
        resumed = train(task, table(), RECIPE, tmp_path / str(stop), CPU)
        assert torch.equal(resumed.model[-1].weight, unbroken.model[-1].weight), stop
        assert resumed.rounds == unbroken.rounds


@pytest.mark.parametrize(
    "changes",
    [
        {"posterior": "sgld", "continuous": True},
        {"posterior": "variational"},
        {"posterior": "laplace"},
        {"method": "banana"},
        {"method": "prior-only"},
    ],
    ids=str,
)
def test_every_posterior_and_prior_resumes_exactly(tmp_path, changes):
    def finish(folder):
        trained = train(task, table(), replace(RECIPE, **changes), tmp_path / folder, CPU, unlabelled=table(48))
        return trained.model.state_dict() | trained.posterior.state_dict(), trained.rounds

    task = Interrupted()
    weights, rounds = finish("unbroken")
    for stop in range(2, -task.steps_left, 7):
        task.steps_left = stop
        with pytest.raises(Stop):
            finish(str(stop))
        for _ in range(2):  # The second time, the run is finished already.
            resumed, resumed_rounds = finish(str(stop))
            torch.testing.assert_close(resumed, weights, atol=0, rtol=0)
            assert resumed_rounds == rounds


def test_a_killed_process_resumes_to_the_same_weights(tmp_path):
    for steps in (12, 30):
        assert script(tmp_path / "killed", steps, TOY_DROPOUT="0.2").returncode == -signal.SIGKILL
    assert load_tensors(tmp_path / "killed/full/ensemble/state.safetensors")[1]["phase"] == 1
    resumed = train(Bounded(dropout=0.2), table(), RECIPE, tmp_path / "killed/full/ensemble", CPU)
    unbroken = train(Bounded(dropout=0.2), table(), RECIPE, tmp_path / "unbroken", CPU)
    assert torch.equal(resumed.model[-1].weight, unbroken.model[-1].weight)


TWO_PROCESSES = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Runs that two processes trained together, in METHOD/POSTERIOR. One launch serves all, since it is slow."""
    folder = tmp_path_factory.mktemp("shared")
    runs = "full/ensemble full/sgld banana/variational likelihood-only/ensemble"
    done = script(folder, launcher=TWO_PROCESSES, TOY_RUNS=runs)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("left:") == 2 and "gloo" not in done.stdout  # Such threads abort an exit now and then.
    return folder


@pytest.mark.parametrize("run", ["full/ensemble", "full/sgld", "banana/variational"])
def test_two_processes_agree_on_alpha_beta_and_weights_even_when_they_draw_noise(shared, run):
    assert result(shared / run, 0) == result(shared / run, 1)
    assert len({entry["alpha"] for entry in result(shared / "full/ensemble")["rounds"]}) == 3


def test_two_processes_match_one(shared, tmp_path):
    """Without Stage 1, whose batch statistics are each process's own."""
    two = result(shared / "likelihood-only/ensemble")
    alone = train(Bounded(), table(), replace(RECIPE, method="likelihood-only"), tmp_path, CPU)
    assert two["weights"] == pytest.approx(alone.model[-1].weight.flatten().tolist(), abs=1e-4)
    for name in ("alpha", "beta", "kc"):
        assert two["rounds"][-1][name] == pytest.approx(getattr(alone.rounds[-1], name), rel=1e-4)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_state(tmp_path):
    class Diverging(Bounded):
        calls = 0

        def nll(self, model, prediction, labels):
            self.calls += 1
            return super().nll(model, prediction, labels) * (torch.nan if self.calls == 10 else 1)

    with pytest.raises(TrainingError, match="not finite.*state.safetensors"):
        train(Diverging(), table(), RECIPE, tmp_path, CPU)
    tensors, note = load_tensors(tmp_path / "state.safetensors")
    assert (note["phase"], note["step"]) == (1, 7)
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_a_run_records_its_settings_and_refuses_others(tmp_path):
    trained = train(Bounded(), table(), replace(RECIPE, seed=3), tmp_path, CPU)
    assert json.loads((tmp_path / "config.json").read_text())["config"]["recipe"]["seed"] == 3
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("round/alpha")
    assert [event.value for event in logged] == pytest.approx([result.alpha for result in trained.rounds])
    with pytest.raises(InputError, match="recipe.seed = 3, not 0"):
        train(Bounded(), table(), RECIPE, tmp_path, CPU)


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    (path := tmp_path / "state").write_text("old")
    with pytest.raises(Stop), atomic(path) as temporary:
        temporary.write_text("half")
        raise Stop
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("state", "old")]
