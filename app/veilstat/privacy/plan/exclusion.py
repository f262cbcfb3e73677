"""Which groups a filter rules out, from the query and the groups' keys alone.

A group stays if some row could have its keys and pass the filter. What the keys say nothing about
may have any value, so a group that a real row can fall in is never lost.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from veilstat.core.columns import Column, ColumnType
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import (
    LOGICAL,
    NULL_TESTS,
    Bucket,
    Call,
    Case,
    Constant,
    DatePart,
    Expression,
    InList,
    Operation,
    StartOf,
    children,
    columns_in,
    with_children,
)
from veilstat.privacy.plan.query import GroupKey, key_column
from veilstat.privacy.plan.samples import SampledVariable
from veilstat.privacy.plan.variables import StepFunctions

_TRUE, _FALSE = operations.constant(True), operations.constant(False)
_Outcomes = set[Any]
"""Some of True, False and None."""


@dataclass(frozen=True)
class GroupTest:
    """A group passes if some samples of `variables` give it its `derived` keys and `condition`."""

    condition: Expression
    """On the variables and on `key_column`s."""
    derived: dict[Column, Expression]
    """Keys, as functions of the variables and of the other keys."""
    variables: dict[Column, SampledVariable]


def is_derived(key: Expression) -> bool:
    """Whether each value of a key stands for a range, or a class, of another expression's."""
    if isinstance(key, Case):
        return all(isinstance(result, Constant) for result in key.results)
    is_test = isinstance(key, Call | InList) and key.type is ColumnType.BOOLEAN
    return is_test or isinstance(key, Bucket | DatePart | StartOf)


def group_test(
    condition: Expression, keys: Sequence[GroupKey], traced: dict[int, Collection[Any]]
) -> GroupTest | None:
    """None if the filter does not bear on the keys.

    `traced` has the derived keys to trace to their columns: by position, with their values.
    """
    given = {k.expression: key_column(i, k) for i, k in enumerate(keys) if i not in traced}
    steps = StepFunctions(given)
    derived = {
        key_column(index, keys[index]): steps.rewrite(keys[index].expression, values)
        for index, values in traced.items()
    }
    possible = _Possibility(steps, {*given.values(), *steps.variables}).of(condition, {True})
    if possible == _TRUE:
        return None
    tested = set(columns_in(possible))
    derived = {key: value for key, value in derived.items() if tested & set(columns_in(value))}
    used = tested.union(*map(columns_in, derived.values()))
    variables = {column: item for column, item in steps.variables.items() if column in used}
    return GroupTest(possible, derived, variables)


class _Possibility:
    """Three-valued logic, in which a test of anything but the `known` columns may go any way."""

    def __init__(self, steps: StepFunctions, known: set[Column]) -> None:
        self._steps, self._known = steps, known

    def of(self, test: Expression, outcomes: _Outcomes) -> Expression:
        """A condition that is true wherever `test` can have one of the outcomes."""
        if isinstance(test, Constant):
            return operations.constant(test.value in outcomes)
        if decided := self._decided(test):
            cases = {
                True: decided,
                False: operations.logical(Operation.NOT, decided),
                None: operations.is_null(decided),
            }
            return _any(case for outcome, case in cases.items() if outcome in outcomes)
        match test:
            case Call(Operation.NOT, (operand,)) | Call(
                Operation.EQUAL, (operand, Constant(False))
            ):
                return self.of(operand, {None if item is None else not item for item in outcomes})
            case Call(Operation.EQUAL, (operand, Constant(True))):
                return self.of(operand, outcomes)
            case Call(Operation.AND | Operation.OR) if (True in outcomes) != (False in outcomes):
                needs_all = (test.operation is Operation.AND) == (True in outcomes)
                return (_all if needs_all else _any)(self.of(x, outcomes) for x in test.operands)
            case Call(Operation.COALESCE, (operand, Constant(fallback))):
                return self.of(
                    operand, outcomes - {None} | ({None} if fallback in outcomes else set())
                )
            case Call(operation, (operand,)) if operation in NULL_TESTS:
                may_be_null = (operation is Operation.IS_NULL) in outcomes
                return _TRUE if may_be_null else self._present(operand)
            case Case():
                return self._of_case(test, outcomes)
        match children(test):
            case (Case() as choice, *others) if all(isinstance(item, Constant) for item in others):
                tests = tuple(with_children(test, (item, *others)) for item in choice.results)
                return self._of_case(Case(choice.conditions, tests, test.type), outcomes)
        return _TRUE if None in outcomes else self._present(test)

    def _of_case(self, case: Case, outcomes: _Outcomes) -> Expression:
        *results, otherwise = (self.of(result, outcomes) for result in case.results)
        branches = []
        for condition, result in zip(case.conditions, results, strict=True):
            if decided := self._decided(condition):
                branches.append((decided, result))
            else:
                branches.append((_all([self.of(condition, {True}), result]), _TRUE))
        conditions, verdicts = zip(*branches, strict=True)
        return Case(conditions, (*verdicts, otherwise), ColumnType.BOOLEAN)

    def _present(self, value: Expression) -> Expression:
        """True wherever `value` can be other than null."""
        if isinstance(value, Constant):
            return operations.constant(value.value is not None)
        if decided := self._decided(operations.is_not_null(value)):
            return decided
        survives_null = isinstance(value, Case) or (
            isinstance(value, Call)
            and value.operation in {*LOGICAL, *NULL_TESTS, Operation.COALESCE}
        )
        return _TRUE if survives_null else _all(map(self._present, children(value)))

    def _decided(self, test: Expression) -> Expression | None:
        rewritten = self._steps.rewrite(test)
        return rewritten if self._known.issuperset(columns_in(rewritten)) else None


def _all(tests: Iterable[Expression]) -> Expression:
    return operations.all_of(*(test for test in tests if test != _TRUE)) or _TRUE


def _any(tests: Iterable[Expression]) -> Expression:
    options = [test for test in tests if test != _FALSE] or [_FALSE]
    return _TRUE if _TRUE in options else operations.logical(Operation.OR, *options)
