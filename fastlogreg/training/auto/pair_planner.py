"""From `interactions` and the settings at `auto` to the interaction that a run learns, if any."""

import math
from dataclasses import replace

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import OptionError
from fastlogreg.features.batches.batch import Batch
from fastlogreg.features.encoding.fields import Fields
from fastlogreg.models.interaction import Interaction
from fastlogreg.models.losses import averaging_weights, mean_label
from fastlogreg.models.pair_weights import INTERACTIONS, PairTerm
from fastlogreg.optim.config import Hyperparams
from fastlogreg.optim.pair_config import PairConfig
from fastlogreg.options import AUTO
from fastlogreg.state.log import PairChoices
from fastlogreg.state.spec import ModelSpec
from fastlogreg.training.auto.compact_rows import CompactRows
from fastlogreg.training.auto.copies import without_copies
from fastlogreg.training.auto.pair_search import MAX_EPOCHS, PairSearch
from fastlogreg.training.auto.planner import Setup
from fastlogreg.training.auto.search import rounded
from fastlogreg.training.job import TrainingJob
from fastlogreg.training.loaders.loader import EpochLoader, clip_weights
from fastlogreg.training.plan import Plan

RATE = 0.16  # half or twice this changes the best number of epochs, but hardly the loss
PENALTIES = 0.0032, 0.02  # that trials start from; the first is used without any
FEWEST_ROWS = 10  # in half of the sample
SAMPLE_COST = 1 << 25  # of an epoch of each kind, in `Interaction.part_costs`
SAMPLE_SHARE = 16  # or one row in so many, if that is more
SAMPLE_ENTRIES = 1 << 24  # but never more than this


def candidate_kinds(spec: ModelSpec) -> list[Interaction]:
    """The interactions that the settings allow and the featurizer suits."""
    name, factors = spec.settings.interactions, spec.settings.factors
    if name is None:
        return []
    fields = spec.featurizer.fields()
    kinds = [kind for kind in INTERACTIONS.values() if name in (AUTO, kind.name)]
    if len(fields.names or ()) > limits.MAX_FIELDS:
        raise OptionError(
            f"interactions take at most {limits.MAX_FIELDS} columns, not "
            f"{len(fields.names or ()):,}; leave some out with --ignore"
        )
    if not (kinds := [kind for kind in kinds if fields.names or not kind.needs_named_fields]):
        raise OptionError(f"{name} needs the columns of a table; for a matrix, use fm")
    return [kind(kind.default_factors if factors == AUTO else factors) for kind in kinds]


class PairPlanner:
    """Adds an interaction to the setup of a linear model. See docs/interactions.md."""

    def __init__(
        self, job: TrainingJob, spec: ModelSpec, loader: EpochLoader, linear: Setup
    ) -> None:
        self.spec, self.settings, self.loader, self.linear = spec, spec.settings, loader, linear
        self.offset = spec.loss.sampling_offset(job.run.negative_rate)
        self.is_partial, self.has_validation = job.is_partial, bool(job.validation)
        self.picks_kind = self.settings.interactions == AUTO
        self.epochs = None if self.settings.epochs == AUTO else self.settings.epochs
        # The first of several batches says little of what suits them all.
        self.picks_l2 = self.settings.factor_l2 == AUTO and not job.is_partial
        self.share = self.copies = 1.0  # of the rows that the sample has; and of each of those

    def setup(self, kinds: list[Interaction]) -> tuple[Setup, PairChoices | None]:
        """The setup with the best of some kinds; or the linear one, if none is wanted or helps."""
        if not kinds:
            return self.linear, None
        fields, first = self.spec.featurizer.fields(), clip_weights(self.loader.first_rows())
        configs = [config for kind in kinds for config in self._configs(kind, fields, first)]
        # With the kind and the epochs given, trials on a long input would cost more than they gain.
        picks_steps = self.loader.is_small and self.picks_l2
        search = (
            self._search(configs) if self.picks_kind or picks_steps or not self.epochs else None
        )
        if search:
            search.run(configs)
        if self.picks_kind and not (search and search.beats_linear()):
            return self.linear, None
        if not search:
            return self._setup_with(configs[0], self.linear.candidates[0], self.epochs or 1)
        if self.picks_l2:
            search.refine()
        config, epochs = search.best.config, search.best.epochs
        if self.picks_l2:  # the best penalty for each use falls with more rows
            config = replace(config, l2=rounded(config.l2 * math.sqrt(self.share)))
        return self._setup_with(
            config, search.hyperparams, self.epochs or math.ceil(epochs / self.copies)
        )

    def _configs(self, kind: Interaction, fields: Fields, rows: Batch) -> list[PairConfig]:
        settings, loss, weights = self.settings, self.spec.loss, averaging_weights(rows)
        mean, unit = mean_label(rows), loss.margin_scale(rows)
        if rows.offsets is not None:
            mean = loss.prediction(rows.offsets + loss.best_intercept(rows))
        spread = math.sqrt(np.average((rows.labels - mean) ** 2, weights=weights)) or unit
        mean_weight = _power_of_two(float(rows.row_weights().mean()) or 1.0)
        root = math.sqrt(max(fields.per_row, 1))
        penalties = PENALTIES if self.picks_l2 else PENALTIES[:1]
        return [
            PairConfig(
                PairTerm(kind, fields, _power_of_two(unit) / root),
                rate=RATE if settings.factor_rate == AUTO else settings.factor_rate,
                l2=l2,
                grad_scale=1 / (_power_of_two(spread) * mean_weight * root),
                mean_weight=mean_weight,
                seed=settings.random_state,
            )
            for l2 in (penalties if settings.factor_l2 == AUTO else [settings.factor_l2])
        ]

    def _search(self, configs: list[PairConfig]) -> PairSearch | None:
        """A search on a sample of the rows; None if they are too few to hold some out."""
        loader, (_, config, [hyperparams], start, _) = self.loader, self.linear
        loader.fill()
        cost = sum({config.term.kind: sum(config.term.part_costs) for config in configs}.values())
        wanted = max(SAMPLE_COST // max(cost, 1), loader.rows // SAMPLE_SHARE)
        sample = CompactRows.of(clip_weights(loader.sample(wanted, SAMPLE_ENTRIES)), config)
        distinct = without_copies(sample.rows, sample.config)
        self.share, self.copies = len(sample.rows) / loader.rows, len(sample.rows) / len(distinct)
        first_half = distinct[: len(distinct) // 2]
        if np.count_nonzero(first_half.row_weights()) < FEWEST_ROWS:
            return None
        picks_l2 = self.settings.l1 == self.settings.l2 == AUTO and not self.is_partial
        picks_l2 &= self.epochs != 1 and not self.settings.textbook
        sample = sample._replace(rows=distinct)
        return PairSearch(
            sample, hyperparams, picks_l2, start, self.offset, self.epochs, loader.threads
        )

    def _setup_with(
        self, pairs: PairConfig, hyperparams: Hyperparams, epochs: int
    ) -> tuple[Setup, PairChoices]:
        kind, linear = pairs.term.kind, self.linear
        choices = PairChoices(kind.name, kind.factors, pairs.rate, pairs.l2, epochs)
        if not self.epochs and (self.is_partial or self.has_validation):
            epochs = 1 if self.is_partial else MAX_EPOCHS
        config = replace(linear.config, pairs=pairs)
        return Setup(Plan(epochs), config, [hyperparams], linear.start, linear.next_rate), choices


def _power_of_two(size: float) -> float:
    """A size rounded so coarsely that a first day and a whole week nearly always agree."""
    return 2.0 ** round(math.log2(size))
