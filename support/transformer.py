"""A small transformer that learns a fixed batch of tokens by heart, with our attention or torch's."""

import torch
from torch import nn

import tileexplore as te

WORDS, DIM, SHARING = 64, 64, 2  # the last: heads of Q for each of K's


def torch_attention(q, k, v):
    return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def our_attention(backend):
    def outputs(q, k, v):
        return torch.empty_like(q), q.new_empty(q.shape[:3], dtype=torch.float32)

    def backward(Q, K, V, O, L, dO, dQ, dK, dV):
        scratch = L.new_empty(*Q.shape[:2], 3, Q.shape[2]), L.new_empty(Q.shape)
        te.kernels.attention_backward(Q, K, V, O, L, dO, *scratch, dQ, dK, dV, causal=True, backend=backend)

    examples = *[te.spec((1, 1, 128, DIM), te.bfloat16)] * 4, te.spec((1, 1, 128), te.float32)
    op = te.torch_op(
        te.kernels.attention, *examples, backward=backward, outputs=outputs, causal=True, backend=backend
    )
    return lambda q, k, v: op(q, k, v)[0]


class Layer(nn.Module):
    def __init__(self, attention, groups):
        super().__init__()
        self.attention, self.heads, width = (
            attention,
            (SHARING * groups, groups, groups),
            SHARING * groups * DIM,
        )
        self.qkv = nn.Sequential(nn.RMSNorm(width), nn.Linear(width, sum(self.heads) * DIM))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.RMSNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, x):
        q, k, v = self.qkv(x).bfloat16().unflatten(2, (-1, DIM)).transpose(1, 2).split(self.heads, 1)
        x = x + self.out(self.attention(q, k, v).transpose(1, 2).flatten(2).float())
        return x + self.mlp(x)


def losses(attention, device, steps, batch, length, layers=2, groups=2):
    """Only attention's projections are trained, so all that is learnt comes through its gradients."""
    torch.manual_seed(0)
    width, tokens = SHARING * groups * DIM, torch.randint(WORDS, (batch, length + 1)).to(device)
    stack = [Layer(attention, groups) for _ in range(layers)]
    model = nn.Sequential(nn.Embedding(WORDS, width), *stack, nn.Linear(width, WORDS)).to(device)
    optimizer = torch.optim.SGD([p for layer in stack for p in layer.qkv.parameters()], lr=1)
    found = []
    for _ in range(steps):
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).mT, tokens[:, 1:])
        model.zero_grad()
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return found
