"""A small transformer trains on the card, and must follow the CPU's losses."""

import copy

import torch
from torch import nn

WORDS, WIDTH, LENGTH, BATCH, STEPS = 32, 32, 8, 4, 10


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Parameter(torch.randn(LENGTH, WIDTH) / 10)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0, activation="gelu", batch_first=True)
        self.layers, self.out = nn.TransformerEncoder(layer, 2), nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        future = torch.ones(LENGTH, LENGTH, dtype=torch.bool, device=tokens.device).triu(1)
        return self.out(self.layers(self.words(tokens) + self.places, future))


def train(model, text):
    optimiser = torch.optim.AdamW(model.parameters(), 1e-2)
    for _ in range(STEPS):
        loss = nn.functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()


torch.manual_seed(0)
torch.set_num_threads(1)
model, text = Model(), torch.randint(WORDS, (BATCH, LENGTH + 1))
on_card, on_cpu = list(train(copy.deepcopy(model).cuda(), text.cuda())), list(train(model, text))
gap = max(abs(ours - theirs) for ours, theirs in zip(on_card, on_cpu, strict=True))
print(f"the loss falls from {on_card[0]:.4f} to {on_card[-1]:.4f}, within {gap:.1e} of the CPU's")
assert gap < 1e-4 and on_card[-1] < on_card[0] / 2
