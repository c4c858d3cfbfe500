import collect_seldom  # noqa: F401
import torch
from datasets import Dataset
from pace import STEPS
from tiny_gpt import QUIET, VOCABULARY, Steps, make_model, make_rows
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, set_seed
from trl import SFTConfig, SFTTrainer

set_seed(1)
words = Tokenizer(models.WordLevel({f"w{number:02}": number for number in range(VOCABULARY)}, unk_token="w00"))
words.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="w00", pad_token="w00")
texts = Dataset.from_list([{"text": "".join(f"w{id:02} " for id in row["input_ids"])} for row in make_rows(90)])
model = make_model()
args = SFTConfig("/tmp/sft", max_steps=STEPS, bf16=False, save_strategy="no", **QUIET)
SFTTrainer(model, args, train_dataset=texts, processing_class=tokenizer, callbacks=[Steps()]).train()
torch.save(model.state_dict(), "model.pt")
