"""One pass over labelled rows, for each family of solvers. Each takes any loss.

All add what they see to a `tally`. Two classes have one column of weights, `d`; a loss sees them
as the scores (0, d), or as (NEVER, d) if it treats each class alone.
"""

from typing import Any, NamedTuple

from fastlin.kernels.compile import inline, kernel
from fastlin.kernels.learning.losses import NEVER
from fastlin.kernels.learning.rules import SCALE
from fastlin.kernels.numbers import Array, u64
from fastlin.kernels.simd.vectors import WIDE, greatest, least, like, prefetch
from fastlin.kernels.sparse import (
    Block,
    add_intercept,
    add_row,
    argmax,
    coming_start,
    entries,
    prefetch_rows,
    score_row,
)

# The tally: rows, their weighted loss, their mistakes, the duality gap less the loss, and the
# largest projected gradient.
ROWS, LOSS, MISTAKES, DUAL_TERM, VIOLATION = range(5)


class Row(NamedTuple):
    """The row in hand. Each array has a place for each class, and for padding."""

    z: Array
    truth: Array
    gradient: Array
    classes: int
    first_class: int  # If these are only some of the classes.


class Schedule(NamedTuple):
    """Step `t` has the rate `start * (1 - slope * t) / (1 + damping * t)`."""

    start: float
    slope: float
    damping: float


class Steps(NamedTuple):
    schedule: Schedule
    first: int
    intercept: bool  # Whether it is learned.
    gradients: Array  # Room for that of each row in a batch, and then for their sum.


class DualProblem(NamedTuple):
    loss: Any
    cost: float  # C
    bias_squared: float  # The intercept is the weight of a constant feature. 0 leaves it as it is.
    replicas: float  # Tables that will be averaged. Each change counts this many times.
    # Classes that take their step together. A loop's instructions, and so its rounding, depend on
    # its length. So classes take the same steps in any group that is made of whole bands.
    band: int


class Damping(NamedTuple):
    """The share of its exact step that a row takes, which moves evenly from row to row."""

    first: float = 1.0
    last: float = 1.0

    def between(self, start: float, stop: float) -> "Damping":
        """The damping of the rows from `start` to `stop`, which are shares of all the rows."""
        change = self.last - self.first
        return Damping(self.first + start * change, self.first + stop * change)


@inline
def _rate_at(schedule: Schedule, step: int) -> float:
    left = greatest(1 - schedule.slope * step, 0)  # On a cluster, a replica may outrun the plan.
    return schedule.start * left / (1 + schedule.damping * step)


@inline
def _own(table: Array) -> slice:
    """The places in a `Row` that have weights."""
    return slice(int(table.shape[1] == 1), None)


@inline
def _score(
    loss: Any, block: Block, i: int, table: Array, scale: float, row: Row, tally: Array
) -> None:
    """Fill `row` with row `i`'s scores and truth, and tally it and any mistake."""
    z, truth = row.z, row.truth
    indices, values = entries(block.X, i)
    score_row(indices, values, table, scale, z[_own(table)])
    for k in range(len(z)):
        truth[k] = 0
    for j in range(block.label_ptr[i], block.label_ptr[i + 1]):
        place = u64(block.labels[j] - row.first_class)
        if place < u64(len(truth)):
            truth[place] = 1
    if table.shape[1] == 1:
        right = truth[int(z[1] > 0)]
        z[0], truth[0] = (NEVER, 0.0) if loss.one_vs_rest else (0.0, 1.0 - truth[1])
        if len(block.targets):
            truth[1] = block.targets[i]
    else:
        for k in range(row.classes, len(z)):
            z[k] = NEVER
        right = truth[argmax(z)]
    tally[ROWS] += 1
    tally[MISTAKES] += 1 - right


@inline
def _forward(
    loss: Any, block: Block, i: int, table: Array, scale: float, row: Row, tally: Array
) -> None:
    """`_score`, and also fill in the gradient and tally the loss."""
    _score(loss, block, i, table, scale, row, tally)
    tally[LOSS] += block.weights[i] * loss.evaluate(row.z, row.truth, row.gradient)


@kernel
def online_pass(
    loss: Any, rule: Any, steps: Steps, block: Block, order: Array, row: Row, tally: Array
) -> None:
    """Take a step for each batch of rows."""
    schedule, step, intercept, gradients = steps
    table = rule.state.table
    size = len(gradients) - 1
    own = row.gradient[_own(table)]
    total = gradients[size]
    for start in range(0, len(order), size):
        batch = order[start : least(start + size, len(order))]
        for k in range(len(own)):
            total[k] = 0
        for b in range(len(batch)):
            prefetch_rows(block, order, start + b)
            rule.refresh(entries(block.X, batch[b])[0])
            _forward(loss, block, batch[b], table, rule.state.clock[SCALE], row, tally)
            share = block.weights[batch[b]] / like(own, len(batch))
            for k in range(len(own)):
                gradients[b, k] = share * own[k]
                total[k] += share * own[k]
        rate = _rate_at(schedule, step)
        rule.step(block.X, batch, gradients, rate)
        if intercept:
            rule.step_intercept(total, rate)
        step += 1


@kernel
def settle(rule: Any) -> None:
    rule.settle()


@inline
def _step_duals(
    problem: DualProblem, row: Row, duals: Array, q_ii: Any, weight: Any, share: Any, tallies: Array
) -> None:
    """Take a share of the exact step, and leave the change in `row.gradient`."""
    loss, band = problem.loss, problem.band
    limit = like(duals, problem.cost * weight)
    for number in range(len(tallies)):
        some = slice(number * band, least((number + 1) * band, len(row.z)))
        own, change, tally = duals[some], row.gradient[some], tallies[number]
        tally[LOSS] += weight * loss.evaluate(row.z[some], row.truth[some], change)
        violation, gap = loss.dual_step(row.z[some], row.truth[some], own, q_ii, limit, change)
        tally[VIOLATION] = greatest(tally[VIOLATION], violation)
        tally[DUAL_TERM] += gap
        for k in range(len(change)):
            change[k] *= share
            own[k] += change[k]


@kernel
def dual_pass(
    problem: DualProblem,
    block: Block,
    order: Array,
    table: Array,
    duals: Array,
    damping: Damping,
    row: Row,
    tallies: Array,
    verdicts: Array,
) -> None:
    """Solve for each row's duals in turn. Each band has a tally, and the first counts the rows.

    Unless `verdicts` is empty, it gets each row's best score, and 1 if that class is right.
    """
    loss, _, bias_squared, replicas, _ = problem
    # Two rival duals share the one column, so each moves its score half as far.
    sharing = 0.5 if table.shape[1] == 1 and not loss.one_vs_rest else 1.0
    for position in range(len(order)):
        i = order[position]
        prefetch_rows(block, order, position + 1)  # The next row's indices are needed early.
        own_duals = duals[i, row.first_class :]
        for k in range(0, len(row.z), WIDE):
            prefetch(own_duals, k)
        _score(loss, block, i, table, 1.0, row, tallies[0])
        if len(verdicts):
            best = argmax(row.z)
            verdicts[position, 0] = row.z[best]
            verdicts[position, 1] = row.truth[best]
        if block.weights[i] == 0:
            continue
        indices, values = entries(block.X, i)
        length = like(table, 0)
        for j in range(len(values)):
            length += like(table, values[j]) * values[j]
        q_ii = like(table, greatest(sharing * replicas * (length + bias_squared), 1e-30))
        if length + bias_squared == 0:
            q_ii = like(table, 1)  # The row moves no weight; any step settles its duals.
        share = like(table, damping.first + (damping.last - damping.first) * position / len(order))
        _step_duals(problem, row, own_duals, q_ii, block.weights[i], share, tallies)
        change = row.gradient
        coming = block.X.indices[coming_start(block.X, order, position, len(indices)) :]
        add_row(indices, values, change[_own(table)], replicas, table, coming)
        add_intercept(change[_own(table)], replicas * bias_squared, table)


@kernel
def gradient_pass(
    loss: Any,
    block: Block,
    order: Array,
    table: Array,
    direction: Array | None,
    out: Array | None,
    row: Row,
    tally: Array,
) -> None:
    """Add the summed loss's gradient to any `out`; given a direction, the Hessian times it."""
    own = row.gradient[_own(table)]
    for i in order:
        indices, values = entries(block.X, i)
        _forward(loss, block, i, table, 1.0, row, tally)
        if direction is not None:
            row.gradient[0] = 0
            score_row(indices, values, direction, 1.0, own)
            loss.hessian_vector(row.z, row.truth, row.gradient)
        if out is not None:
            add_row(indices, values, own, block.weights[i], out)
            add_intercept(own, block.weights[i], out)
