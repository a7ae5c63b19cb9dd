"""The PyTorch workloads. Each is built once, and is then a function that does n steps."""

import torch
from torch import nn

DEVICE = "cuda"
DTYPE = torch.bfloat16
PROMPT_TOKENS = 32
CACHE_TOKENS = 256

# Width, layers and vocabulary.
LLAMA_1B = (2048, 16, 128_256)
LLAMA_TRAINED = (2048, 4, 32_000)
LLAMA_NARROW = (256, 8, 32_000)  # The host does as much for a layer of any width.


def transformer(width, n_layers):
    layer = nn.TransformerEncoderLayer(
        width, width // 64, 4 * width, 0.0, batch_first=True, device=DEVICE, dtype=DTYPE
    )
    return nn.TransformerEncoder(layer, n_layers, enable_nested_tensor=False)


def llama(width, n_layers, vocabulary):
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=n_layers,
        num_attention_heads=width // 64,
        num_key_value_heads=width // 256,
        vocab_size=vocabulary,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    with torch.device(DEVICE):  # Random weights take milliseconds there, and many seconds here.
        return AutoModelForCausalLM.from_config(config, dtype=DTYPE, attn_implementation="sdpa")


def resnet():
    from torchvision.models import resnet50

    with torch.device(DEVICE):
        return resnet50().to(dtype=DTYPE, memory_format=torch.channels_last)


def images(batch):
    pixels = torch.zeros(batch, 3, 224, 224, device=DEVICE, dtype=DTYPE)
    return pixels.contiguous(memory_format=torch.channels_last)


def tokens(batch, length):
    return torch.zeros(batch, length, device=DEVICE, dtype=torch.long)


def for_inference(model):
    return model.eval().requires_grad_(False)


def repeating(step):
    def run(n):
        for _ in range(n):
            step()

    return run


def descending(model, loss):
    """All zeros: on other numbers a card meets its power cap, and steps then vary by 4%."""
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0, momentum=0.9)  # So they stay zero.

    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return repeating(step)


def training(width, n_layers, batch, length):
    model = transformer(width, n_layers)
    data = torch.zeros(batch, length, width, device=DEVICE, dtype=DTYPE)
    return descending(model, lambda: model(data).square().mean())


def llama_training():
    model, text = llama(*LLAMA_TRAINED), tokens(8, 1024)
    return descending(model, lambda: model(text, labels=text, use_cache=False).loss)


def resnet_training():
    model, data = resnet(), images(128)
    return descending(model, lambda: model(data).square().mean())


def replaying(forward):
    """Captures it as a graph. A step is one replay, waited for, as a server does."""
    forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        forward()

    def step(_in_use=forward):  # A graph keeps no tensor alive.
        graph.replay()
        torch.cuda.synchronize()

    return repeating(step)


def small_decoding():
    model = for_inference(transformer(1024, 24))
    token = torch.randn(1, 1, 1024, device=DEVICE, dtype=DTYPE)
    return replaying(lambda: token.copy_(model(token)))


def llama_decoding():
    from transformers import StaticCache

    model = for_inference(llama(*LLAMA_1B))
    cache = StaticCache(config=model.config, max_cache_len=CACHE_TOKENS)
    model(tokens(1, PROMPT_TOKENS), past_key_values=cache, logits_to_keep=1)
    # Given these two, the model has no need to look at a tensor's value from the host.
    position = tokens(1, 1) + PROMPT_TOKENS
    mask = (torch.arange(CACHE_TOKENS, device=DEVICE) <= PROMPT_TOKENS).view(1, 1, 1, -1)
    token = tokens(1, 1)

    def forward():
        output = model(token, attention_mask=mask, position_ids=position, past_key_values=cache)
        token.copy_(output.logits.argmax(-1))
        for layer in cache.layers:  # The next token takes this one's place, so it never fills.
            layer.cumulative_length.sub_(1)

    return replaying(forward)


def resnet_inference():
    model, data = for_inference(resnet()), images(4)
    return replaying(lambda: model(data))


def generating():
    """A step is one new token."""
    model, prompt = for_inference(llama(*LLAMA_NARROW)), tokens(1, PROMPT_TOKENS)
    mask = torch.ones_like(prompt)
    return lambda n: model.generate(prompt, attention_mask=mask, max_new_tokens=n, do_sample=False)


class Allocating(nn.Module):
    """Allocates from inside `depth` modules, each worth about five native frames."""

    def __init__(self, depth, length=1024):
        super().__init__()
        self.length = length
        self.inner = Allocating(depth - 1, length) if depth > 1 else None

    def forward(self, n):
        if self.inner is not None:
            self.inner(n)
            return
        device = torch.device(DEVICE, 0)
        for _ in range(n):
            torch.empty(self.length, device=device)


def mixing(*names):
    runs = [WORKLOADS[name]() for name in names]
    return repeating(lambda: [run(1) for run in runs])


WORKLOADS = {
    "decode": small_decoding,
    "decode-llm": llama_decoding,
    "vision": resnet_inference,
    "generate": generating,
    "train-gpu-bound": lambda: training(width=2048, n_layers=8, batch=8, length=1024),
    "train-launch-bound": lambda: training(width=128, n_layers=8, batch=2, length=16),
    "train-llm": llama_training,
    "train-vision": resnet_training,
    "train-mixed": lambda: mixing("train-llm", "train-vision", "train-launch-bound"),
    "torch-stack": lambda: Allocating(depth=3),
    "torch-tensor": lambda: Allocating(depth=3),
    "torch-large": lambda: Allocating(depth=10, length=1 << 20),
}
