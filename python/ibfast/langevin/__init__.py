"""Langevin dynamics: sampling, escape from local minima, and the geometry that governs it."""

from ibfast.langevin._bound import CheegerBound, cheeger_bound
from ibfast.langevin._cheeger import Cheeger, cheeger_constant
from ibfast.langevin._compiled import Compiled
from ibfast.langevin._gibbs import Gibbs, gibbs
from ibfast.langevin._hmc import HMC
from ibfast.langevin._laplace import Laplace, laplace
from ibfast.langevin._learning import LearningCoefficient, learning_coefficient
from ibfast.langevin._mixing import mixing_time
from ibfast.langevin._models import (
    ICA,
    GaussianMixture,
    LinearRegression,
    LogisticRegression,
    NetworkLoss,
    ZeroOneLoss,
)
from ibfast.langevin._potentials import Custom, Polynomial, Quadratic
from ibfast.langevin._results import Chains, HittingTimes, Minimum
from ibfast.langevin._runs import hitting_times, minimize, sample
from ibfast.langevin._samplers import MALA, SGHMC, SGLD
from ibfast.langevin._schedules import Cyclical, PolynomialDecay
from ibfast.langevin._sets import Ball, Box, Shell, Sublevel, Where

__all__ = [
    "HMC",
    "ICA",
    "MALA",
    "SGHMC",
    "SGLD",
    "Ball",
    "Box",
    "Chains",
    "Cheeger",
    "CheegerBound",
    "Compiled",
    "Custom",
    "Cyclical",
    "GaussianMixture",
    "Gibbs",
    "HittingTimes",
    "Laplace",
    "LearningCoefficient",
    "LinearRegression",
    "LogisticRegression",
    "Minimum",
    "NetworkLoss",
    "Polynomial",
    "PolynomialDecay",
    "Quadratic",
    "Shell",
    "Sublevel",
    "Where",
    "ZeroOneLoss",
    "cheeger_bound",
    "cheeger_constant",
    "gibbs",
    "hitting_times",
    "laplace",
    "learning_coefficient",
    "minimize",
    "mixing_time",
    "sample",
]
