import errno
import stat

import pytest
import torch
from transformers import TrainerCallback

from hf_apneap.editing import attribute, neuron_scores
from hf_apneap.errors import InputError
from hf_apneap.methods.fitting.fit import Fit
from hf_apneap.methods.gated import steering
from tests.leaky import LISTED, UNLISTED, editor_for, leaky_model


class Killed(BaseException):
    pass


class Steps(TrainerCallback):
    def __init__(self, kill_at=None):
        self.kill_at, self.seen = kill_at, []

    def on_step_end(self, args, state, control, **kwargs):
        self.seen.append(state.global_step)
        if state.global_step == self.kill_at:
            raise Killed


def editor_in(folder, *callbacks, args=None, **options):
    args = {
        "output_dir": str(folder),
        "save_steps": 2,
        "max_steps": 5,
        "num_augmentations": 2,
        **(args or {}),
    }
    return editor_for(args=args, callbacks=callbacks, retain_dataset=RETAIN, **options)


RETAIN = [f"The report for week {word} is in the drawer." for word in map(chr, range(65, 200))]


def assert_same_patch(first, second):
    assert first.patch.neurons == second.patch.neurons
    for layer, edit in first.patch.edits.items():
        assert torch.equal(edit.read, second.patch.edits[layer].read)
        assert torch.equal(edit.write, second.patch.edits[layer].write)


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted")
    with pytest.raises(Killed):
        editor_in(folder, Steps(kill_at=3)).train()
    return folder


@pytest.mark.parametrize(("kill_at", "first_again"), [(1, 1), (3, 3), (4, 5), (7, 7)])
def test_a_fit_resumes_to_the_same_patch_in_any_round(tmp_path, monkeypatch, kill_at, first_again):
    monkeypatch.setattr(steering, "_FEWEST_STEPS", 4)
    monkeypatch.setattr(steering, "_PASSES", 0)
    args, steps = {"max_steps": 8, "max_perplexity_increase": 0}, Steps()
    whole = editor_in(tmp_path / "whole", args=args)
    whole.train()
    with pytest.raises(Killed):
        editor_in(tmp_path, Steps(kill_at), args=args).train()
    resumed = editor_in(tmp_path, steps, args=args)
    resumed.train(resume_from_checkpoint=True)
    assert steps.seen == list(range(first_again, 9))
    assert_same_patch(resumed, whole)


def test_attribution_resumes_with_the_records_that_are_left(tmp_path, monkeypatch):
    config, scored = {"method": "depn", "attribution_steps": 2}, []
    monkeypatch.setitem(attribute._BETWEEN_CHECKPOINTS, "integrated_gradients", 2)
    whole = editor_in(tmp_path / "whole", config=config, args={"num_augmentations": 0})
    whole.train()

    def counting(model, projections, items, *rest):
        scored.extend(item.record.row for item in items)
        if len(scored) == 4:
            raise Killed
        return neuron_scores.each_scores(model, projections, items, *rest)

    monkeypatch.setattr(attribute, "each_scores", counting)
    with pytest.raises(Killed):
        editor_in(tmp_path, config=config, args={"num_augmentations": 0}).train()
    resumed = editor_in(tmp_path, config=config, args={"num_augmentations": 0})
    resumed.train(resume_from_checkpoint=True)
    assert scored == [1, 2, 3, 4, 3, 4, 5, 6]
    assert torch.equal(resumed.attribute().mean_scores, whole.attribute().mean_scores)
    assert_same_patch(resumed, whole)


def another_model():
    model = leaky_model()
    model.transformer.h[0].attn.c_attn.weight.data += 0.01
    return model


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda: {"model": another_model()}, "the model"),
        (lambda: {"records": LISTED[1:]}, "the data"),
        (lambda: {"keep_dataset": UNLISTED[:1]}, "the data"),
        (lambda: {"args": {"seed": 1}}, "seed"),
        (lambda: {"config": {"r": 2}}, "r"),
    ],
)
def test_a_changed_run_is_refused_and_the_checkpoint_kept(interrupted, change, named):
    (path,) = (interrupted / "checkpoint").iterdir()
    saved = path.read_bytes()
    with pytest.raises(InputError, match=f"Changed since: {named}\\."):
        editor_in(interrupted, **change()).train(resume_from_checkpoint=True)
    assert path.read_bytes() == saved


def test_a_checkpoint_is_private_and_holds_no_secret(interrupted):
    (path,) = (path for path in interrupted.rglob("*") if path.is_file())
    text = path.read_bytes().decode("latin-1")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and '"salt"' in text
    assert not any(record.secret in text or record.subject in text for record in LISTED)


def test_a_damaged_checkpoint_is_used_only_as_far_as_it_is_whole(interrupted, tmp_path, caplog):
    (tmp_path / "checkpoint").mkdir()
    name = "checkpoint/state"
    (tmp_path / name).write_bytes((interrupted / name).read_bytes()[:-100])
    editor_in(tmp_path, steps := Steps()).train(resume_from_checkpoint=True)
    assert steps.seen == [1, 2, 3, 4, 5] and "is damaged" in caplog.text


def test_a_full_disk_keeps_the_last_checkpoint_and_the_run_goes_on(interrupted, monkeypatch, caplog):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {path: path.read_bytes() for path in (interrupted / "checkpoint").iterdir()}
    monkeypatch.setattr("os.fsync", full)
    assert editor_in(interrupted).train(resume_from_checkpoint=True).global_step == 5
    assert {path: path.read_bytes() for path in (interrupted / "checkpoint").iterdir()} == before
    assert "No space left" in caplog.text


def test_with_no_checkpoint_the_run_starts_and_saving_the_patch_clears_it(tmp_path, caplog):
    editor = editor_in(tmp_path)
    editor.train(resume_from_checkpoint=True)
    assert "starts from the beginning" in caplog.text and (tmp_path / "checkpoint").exists()
    editor.save_model()
    assert not (tmp_path / "checkpoint").exists()


def test_a_later_round_dwells_on_the_secrets_that_still_leak(tmp_path, monkeypatch):
    drawn, step = [], Fit._backward

    def noting(fit, terms, weights):
        drawn.append(
            (fit.stragglers["listed"], fit._material.listed.index(terms["listed"][0]), weights["listed"])
        )
        return step(fit, terms, weights)

    monkeypatch.setattr(steering, "_FEWEST_STEPS", 2)
    monkeypatch.setattr(steering, "_PASSES", 0)
    monkeypatch.setattr(Fit, "_backward", noting)
    editor_in(tmp_path, args={"max_steps": 4, "per_device_train_batch_size": 1}).train()
    assert not drawn[0][0] and all(place in stragglers for stragglers, place, _ in drawn[2:])
    assert [weight for *_, weight in drawn] == [1, 1, 2, 4]
