import torch
from pace import after_step
from transformers import GPT2Config, GPT2LMHeadModel, TrainerCallback

VOCABULARY = 50
QUIET = {"report_to": "none", "disable_tqdm": True, "logging_steps": 10, "use_cpu": True}


def make_model():
    """With dropout, so that the weights depend on the random state."""
    config = GPT2Config(vocab_size=VOCABULARY, n_positions=16, n_embd=16, n_layer=1, n_head=2)
    config.bos_token_id = config.eos_token_id = 0
    return GPT2LMHeadModel(config)


def make_rows(count):
    return [{"input_ids": row, "labels": row} for row in torch.randint(VOCABULARY, (count, 12)).tolist()]


class Steps(TrainerCallback):
    def __init__(self, before=0):
        self.before = before

    def on_step_end(self, args, state, control, **kwargs):
        after_step(self.before + state.global_step)
