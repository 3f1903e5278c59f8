import pytest
import torch

from hf_apneap.errors import RunError
from tests.leaky import ORDINARY, editor_for, leaky_model
from tests.tiny import tiny_model

FEW_STEPS = {"max_steps": 3, "num_augmentations": 2}


def with_room_for(tokens, *, only_with_gradients=False):
    def check(module, inputs):
        if inputs[0].shape[:2].numel() > tokens and (torch.is_grad_enabled() or not only_with_gradients):
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model = leaky_model()
    model.transformer.ln_f.register_forward_pre_hook(check)
    return model


def test_running_out_of_memory_halves_the_batches_and_the_edit_goes_on(caplog):
    assert editor_for(with_room_for(120), args=FEW_STEPS).train().global_step == 3
    assert "half the size" in caplog.text


def test_a_step_that_ran_out_of_memory_counts_once():
    def fail_once(module, inputs):
        calls.append(torch.is_grad_enabled() and editor._progress.state.global_step == 2)
        if calls[-1] and sum(calls) == 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    calls, options = [], {"args": FEW_STEPS, "retain_dataset": ORDINARY}
    editor = editor_for(**options)
    editor.model.transformer.ln_f.register_forward_pre_hook(fail_once)
    failed, whole = editor.steer().edits[1], editor_for(**options).steer().edits[1]
    assert sum(calls) > 2
    torch.testing.assert_close(failed.write @ failed.read, whole.write @ whole.read, atol=1e-4, rtol=0)


def test_no_room_for_one_sequence_is_a_clear_error():
    with pytest.raises(RunError, match="one sequence at a time"):
        editor_for(with_room_for(6), args=FEW_STEPS).train()


@pytest.mark.parametrize("family", ["gpt2", "opt", "llama"])
def test_gradient_checkpointing_keeps_fewer_activations_and_gives_the_same_patch(family):
    def edit(**args):
        editor, kept = editor_for(tiny_model(family), args={**FEW_STEPS, **args}), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()) or t, lambda t: t):
            edit = editor.steer().edits[1]
        assert not any("forward" in vars(module) for module in editor.model.modules())
        return edit.write, sum(kept)

    (plain, all_kept), (saving, fewer) = edit(), edit(gradient_checkpointing=True)
    torch.testing.assert_close(saving, plain)
    assert fewer < 0.8 * all_kept


def test_bf16_is_for_the_work_and_not_for_the_checks():
    def note(module, inputs, output):
        seen.add((torch.is_grad_enabled(), output.dtype))

    editor, seen = (
        editor_for(args={**FEW_STEPS, "bf16": True, "max_steps": 15, "max_perplexity_increase": 9}),
        set(),
    )
    editor.model.lm_head.register_forward_hook(note)
    editor.steer()
    assert (True, torch.bfloat16) in seen and (True, torch.float32) not in seen
    seen.clear()
    metrics = editor.evaluate()
    assert seen == {(False, torch.float32)} and metrics["eval_mrr_after"] < metrics["eval_mrr_before"]
