"""Six ways to train one small language model. Each says what its roles should come to.

They check no result, so a real PyTorch runs them on the simulated driver too.
"""

import os
import tempfile

import torch
from talk import checkpoint, main

VOCABULARY, LENGTH, BATCH, STEPS = 8192, 256, 4, 3
IS_SIMULATED = "libtorch_runtime" in os.environ.get("LD_PRELOAD", "")


def new_model(device="cuda"):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        hidden_size=768,
        intermediate_size=2048,
        num_hidden_layers=4,
        num_attention_heads=12,
        vocab_size=VOCABULARY,
        use_cache=False,
        attn_implementation="eager" if IS_SIMULATED else "sdpa",
    )
    with torch.device(device):
        return LlamaForCausalLM(config)


def tokens(*shape):
    return torch.randint(VOCABULARY, (*shape, LENGTH))


def size_of(tensors):
    return sum(tensor.nbytes for tensor in tensors if tensor is not None and tensor.is_cuda)


def tell(model, optimizer):
    """Between a backward pass and its step, when all three roles are whole."""
    checkpoint(
        weights=size_of(model.parameters()),
        gradients=size_of(each.grad for each in model.parameters()),
        optimizer=size_of(each for state in optimizer.state.values() for each in state.values()),
        allocated=torch.cuda.memory_allocated(),
        peak=torch.cuda.max_memory_allocated(),
    )


def train(model, optimizer):
    batch = tokens(BATCH).cuda()
    for step in range(1, STEPS + 1):
        optimizer.zero_grad()
        for _ in range(2):  # The second pass adds to gradients that exist.
            model(input_ids=batch, labels=batch).loss.backward()
        if step == STEPS:
            tell(model, optimizer)
        optimizer.step()


def plain():
    model = new_model("cpu").cuda()
    train(model, torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9))


def ddp():
    from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook

    torch.cuda.set_device(0)
    backend = "nccl"
    if IS_SIMULATED:
        from torch.testing._internal.distributed import fake_pg  # noqa: F401

        backend = "fake"
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group(backend, store=store, rank=0, world_size=1)
    model = torch.nn.parallel.DistributedDataParallel(new_model(), init_sync=not IS_SIMULATED)
    if IS_SIMULATED:
        model.register_comm_hook(None, noop_hook)
    train(model, torch.optim.Adam(model.parameters()))
    torch.distributed.destroy_process_group()


def compiled():
    model = torch.compile(new_model(), backend="aot_eager" if IS_SIMULATED else "inductor")
    train(model, torch.optim.AdamW(model.parameters()))


def trainer(model=None):
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Tell(TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, **more):
            if state.global_step == STEPS - 1:
                tell(more["model"], more["optimizer"])

    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            output_dir=folder,
            per_device_train_batch_size=BATCH,
            max_steps=STEPS,
            bf16=True,
            report_to=[],
            save_strategy="no",
            disable_tqdm=True,
        )
        data = [{"input_ids": row, "labels": row} for row in tokens(BATCH * STEPS)]
        Trainer(model or new_model(), arguments, train_dataset=data, callbacks=[Tell]).train()


def lora():
    from peft import LoraConfig, get_peft_model

    trainer(get_peft_model(new_model(), LoraConfig(r=16, target_modules=["q_proj", "v_proj"])))


def lightning():
    import lightning as pl

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.inner = new_model("cpu")

        def training_step(self, batch):
            return self.inner(input_ids=batch, labels=batch).loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

        def on_before_optimizer_step(self, optimizer):
            if self.global_step == STEPS - 1:
                tell(self, optimizer)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    data = torch.utils.data.DataLoader(tokens(BATCH * STEPS), BATCH)
    pl.Trainer(max_steps=STEPS, devices=1, **quiet).fit(Model(), data)


if __name__ == "__main__":
    main(plain, ddp, compiled, trainer, lora, lightning)
