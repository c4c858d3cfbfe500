"""The Hugging Face Trainer on a tiny GPT-2, built from its config so that nothing is downloaded."""

import os
from typing import Any

import torch
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
    set_seed,
)
from transformers.trainer_utils import get_last_checkpoint

STEPS = int(os.environ.get("STEPS", 1500))


class PrintStep(TrainerCallback):
    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if state.global_step % 10 == 0:
            print(f"step {state.global_step}", flush=True)


def main() -> None:
    output = os.environ.get("OUTPUT_DIR", "output")
    os.makedirs(output, exist_ok=True)
    set_seed(0)
    # The model learns to count on from any number.
    sequences = (torch.randint(100, (2048, 1)) + torch.arange(32)) % 100
    config = GPT2Config(vocab_size=100, n_positions=32, n_embd=64, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    trainer = Trainer(
        model=GPT2LMHeadModel(config),
        args=TrainingArguments(
            output_dir=output,
            max_steps=STEPS,
            save_steps=50,
            save_total_limit=2,
            logging_steps=100,
            disable_tqdm=True,
            report_to="none",
        ),
        train_dataset=[{"input_ids": tokens, "labels": tokens} for tokens in sequences],
        callbacks=[PrintStep()],
    )
    # `resume_from_checkpoint=True` would fail on the first attempt, when there is no checkpoint yet.
    trainer.train(resume_from_checkpoint=get_last_checkpoint(output))
    torch.save(trainer.model.state_dict(), os.path.join(output, "model.pt"))


if __name__ == "__main__":
    main()
