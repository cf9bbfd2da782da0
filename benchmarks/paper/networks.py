"""The neural baselines. Each maps rows and their annotated concepts to an ``Output``.

Outside training, annotations enter only the penalty, never the logits or scores.
"""

from typing import NamedTuple

import torch
from pytorch_tabnet.tab_network import TabNetNoEmbeddings
from tab_transformer_pytorch import TabTransformer as Transformer
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, leaky_relu, mse_loss, normalize

from .training import Encoder, Output, mlp

CONCEPT_WEIGHT = 5.0
HIDDEN, LATENT = 64, 32


class Shape(NamedTuple):
    n_features: int
    n_classes: int
    n_concepts: int
    n_annotated: int
    dropout: float

    def encoder(self, width: int) -> nn.Module:
        return Encoder(*mlp(self.n_features, HIDDEN, HIDDEN, width, dropout=self.dropout))

    def head(self, width: int) -> nn.Module:
        return mlp(width, HIDDEN, self.n_classes)


class MLP(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.encoder, self.head = shape.encoder(LATENT), shape.head(LATENT)

    def forward(self, x: Tensor, concepts: Tensor) -> Output:
        return Output(self.head(self.encoder(x)))


class CBM(nn.Module):
    """Koh et al. (2020), trained jointly. The hybrid pads its bottleneck with unsupervised sigmoids."""

    def __init__(self, shape: Shape, *, hybrid: bool = False) -> None:
        super().__init__()
        width = shape.n_concepts if hybrid else shape.n_annotated
        self.encoder, self.head = shape.encoder(width), shape.head(width)

    def forward(self, x: Tensor, concepts: Tensor) -> Output:
        scores = self.encoder(x)
        return Output(self.head(2 * scores.sigmoid() - 1), _supervision(scores, concepts), scores)


class CEM(nn.Module):
    """Espinosa Zarlenga et al. (2022): each concept mixes an embedding for on with one for off."""

    SIZE, CORRECTED = 8, 0.25

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.encoder = shape.encoder(2 * self.SIZE * shape.n_annotated)
        self.scorer, self.head = nn.Linear(2 * self.SIZE, 1), shape.head(self.SIZE * shape.n_annotated)

    def forward(self, x: Tensor, concepts: Tensor) -> Output:
        pairs = leaky_relu(self.encoder(x)).unflatten(1, (-1, 2 * self.SIZE))
        scores = self.scorer(pairs).squeeze(2)
        p = scores.sigmoid()
        if self.training:
            p = torch.where(torch.rand(p.shape[1]) < self.CORRECTED, concepts, p)
        on, off = pairs.chunk(2, dim=2)
        mixed = torch.lerp(off, on, p[..., None])
        return Output(self.head(mixed.flatten(1)), _supervision(scores, concepts), scores)


def _supervision(scores: Tensor, concepts: Tensor) -> Tensor | float:
    if not (n := concepts.shape[1]):
        return 0.0
    return CONCEPT_WEIGHT * binary_cross_entropy_with_logits(scores[:, :n], concepts)


class SENN(nn.Module):
    """Alvarez-Melis and Jaakkola (2018): logits are Θ(x)h(x), and Θ should vary slowly."""

    ROBUSTNESS, RECONSTRUCTION = 0.1, 2e-5

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.h, self.theta = (
            shape.encoder(shape.n_concepts),
            shape.encoder(shape.n_classes * shape.n_concepts),
        )
        self.decoder = mlp(shape.n_concepts, LATENT, shape.n_features)

    def forward(self, x: Tensor, concepts: Tensor) -> Output:
        probe = x.detach().requires_grad_(self.training)
        h = self.h(x)
        theta = self.theta(probe).unflatten(1, (-1, h.shape[1]))
        logits = (theta * h[:, None]).sum(dim=2)
        if not self.training:
            return Output(logits, 0.0, h)
        # ∂logits/∂x − Θ·∂h/∂x is the part of the Jacobian that passes through Θ. Random signs on the
        # classes estimate its norm in one backward pass, where the exact value takes one for each class.
        signs = torch.randn_like(logits).sign()
        (slope,) = torch.autograd.grad((logits * signs).sum(), probe, create_graph=True)
        error = mse_loss(self.decoder(h), x) * x.shape[1]
        return Output(logits, self.ROBUSTNESS * slope.norm(dim=1).mean() + self.RECONSTRUCTION * error, h)


class CCD(nn.Module):
    """Yeh et al. (2020): directions in a frozen MLP's latent space, from which its head must predict.

    It reads that latent space, not the features. Its scores are the cosines to the directions.
    """

    COHERENCE, DIVERSITY, WIDTH = 0.1, 0.1, 500

    def __init__(self, shape: Shape, head: nn.Module) -> None:
        super().__init__()
        self.directions = nn.Parameter(torch.randn(LATENT, shape.n_concepts))
        self.decoder, self.head = mlp(shape.n_concepts, self.WIDTH, LATENT), head.requires_grad_(False)

    def forward(self, latent: Tensor, concepts: Tensor) -> Output:
        directions = normalize(self.directions, dim=0)
        cosines = normalize(latent) @ directions
        shares = cosines.relu() / (cosines.relu().sum(dim=1, keepdim=True) + 1e-5)
        logits = self.head(self.decoder(shares))
        if not self.training:
            return Output(logits, 0.0, cosines)
        coherence = cosines.topk(max(1, len(latent) // (2 * logits.shape[1])), dim=0).values.mean()
        overlap = (directions.T @ directions - torch.eye(directions.shape[1])).mean()
        return Output(logits, self.DIVERSITY * overlap - self.COHERENCE * coherence, cosines)


class TabNet(nn.Module):
    """pytorch-tabnet's network, with its classifier's sparsity loss."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = max(8, shape.n_classes)
        self.network = TabNetNoEmbeddings(
            shape.n_features, shape.n_classes, n_d=width, n_a=width, virtual_batch_size=1024, momentum=0.3
        )

    def forward(self, x: Tensor, concepts: Tensor) -> Output:
        logits, negative_entropy = self.network(x)
        return Output(logits, -1e-3 * negative_entropy)

    @torch.no_grad()
    def importance(self, x: Tensor) -> Tensor:
        return self.eval().network.forward_masks(x)[0].sum(dim=0)


class TabTransformer(nn.Module):
    """tab-transformer-pytorch's network. The first columns are category codes; only they are attended to.

    With no categories it is a layer norm and an MLP.
    """

    SIZE = 32

    def __init__(self, shape: Shape, categories: tuple[int, ...]) -> None:
        super().__init__()
        self.n_coded = len(categories)
        n_numeric = shape.n_features - self.n_coded
        self.network = Transformer(
            categories=categories or (1,),
            num_continuous=n_numeric,
            dim=self.SIZE,
            depth=6,
            heads=8,
            mlp_hidden_mults=(),
            num_residual_streams=1,  # the published architecture
        )
        if not categories:  # the package runs without any, but cannot be built without
            self.network.num_categories = self.network.num_unique_categories = 0
        # The package's layers are multiples of the input's width: 180 million weights on 3,900 genes.
        width = self.SIZE * self.n_coded + n_numeric
        self.network.mlp = shape._replace(n_features=width).encoder(shape.n_classes)

    def forward(self, x: Tensor, concepts: Tensor) -> Output:
        return Output(self.network(x[:, : self.n_coded].long(), x[:, self.n_coded :]))
