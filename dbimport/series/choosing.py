"""From what was typed in place of a tag to curves and numbers.

A text that is a tag's name, or a glob that matches one, stays that. Only other text is read as an expression.
"""

from dbimport.errors import UsageError
from dbimport.runs import selection
from dbimport.runs.matching import in_order_given, names_matching, no_match, without_lists
from dbimport.runs.selection import Selection, chosen_runs, some_of
from dbimport.series import expressions
from dbimport.series.deriving import Deriver
from dbimport.series.expressions import ExpressionError
from dbimport.series.functions import Type
from dbimport.series.sources import Sources
from dbimport.series.terms import Binder, Tag, Term
from dbimport.store.read import annotations, tags
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow


def terms_among(state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...], wanted: Type) -> list[Term]:
    """In the order given."""
    formulas = {each: _formulas(state, runs, each, wanted) for each in patterns}
    globs = tuple(each for each in patterns if not formulas[each])
    if all(tags.scalar_tags_named(state, runs, each) for each in globs):  # which reads no other tag's name
        names = list(globs)
    else:
        names = in_order_given(state.remarks, "scalar tag", tags.scalar_names(state, runs), globs)
    found: list[Term] = []
    for pattern in patterns:
        its_names = names_matching(names, without_lists(names, [pattern]))
        found += formulas[pattern] or [Tag(name, name) for name in names if name in its_names]
    return list({term.text: term for term in found}.values())


def formulas_among(state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...]) -> list[Term]:
    """Those of the patterns that are expressions."""
    return [term for pattern in patterns for term in _formulas(state, runs, pattern, Type.EITHER)]


def curves_among(state: Snapshot, runs: list[RunRow], patterns: tuple[str, ...]) -> list[TagRow]:
    """As selection.tags_among(), for scalars and the curves that expressions derive from them."""
    formulas = {each: _formulas(state, runs, each, Type.CURVE) for each in patterns}
    globs = tuple(each for each in patterns if not formulas[each])
    found = selection.tags_among(state, runs, globs, "scalar") if globs or not patterns else []
    if len(globs) == len(patterns):
        return found
    sources = Sources(state)
    for term in (term for terms in formulas.values() for term in terms):
        found += _of_runs(sources, runs, term)
    return sorted({(tag.run, tag.name): tag for tag in found}.values())


def chosen_curves(state: Snapshot, chosen: Selection) -> list[TagRow]:
    return curves_among(state, chosen_runs(state, chosen), chosen.tags)


def runs_with_tags(state: Snapshot, chosen: Selection) -> list[RunRow]:
    """The chosen runs. With a tag in the selection, only those that have such a scalar."""
    runs = chosen_runs(state, chosen)
    if not chosen.tags:
        return runs
    sources = Sources(state)
    terms = terms_among(state, runs, chosen.tags, Type.EITHER)
    return [run for run in runs if not all(map(Deriver(sources, run).lack, terms))]


def with_some_operand(sources: Sources, runs: list[RunRow], term: Term) -> list[RunRow]:
    """The runs that a term concerns. One of settings alone concerns all."""
    names = term.tag_names
    return [run for run in runs if not names or any(sources.stored(run, name) for name in names)]


def _of_runs(sources: Sources, runs: list[RunRow], term: Term) -> list[TagRow]:
    state = sources.state
    concerned = with_some_operand(sources, runs, term)
    found = {
        run: sources.stored(run, term.name) if isinstance(term, Tag) else sources.derived(run, term)
        for run in concerned
    }
    if lacking := [run for run in concerned if not found[run]]:
        cause = Deriver(sources, lacking[0]).lack(term)
        state.remarks.warn(f"{term.text} leaves out {len(lacking)} run(s): {some_of(lacking)}. The first {cause}.")
    selection.warn_of_missing(state, concerned)
    selection.warn_of_pruned(state, concerned, term.tag_names)
    return list(filter(None, found.values()))


def _formulas(state: Snapshot, runs: list[RunRow], pattern: str, wanted: Type) -> list[Term]:
    """Nothing if the pattern is a name or a glob."""
    definitions = state.once(annotations.definitions)
    if pattern in definitions:
        return [Binder(state, runs).single(pattern, wanted)]
    lists_a_definition = any(part.strip() in definitions for part in pattern.split(","))
    if not (lists_a_definition or expressions.looks_like_a_formula(pattern)) or tags.is_scalar_name(state, pattern):
        return []
    known = state.once(tags.all_names)
    if names_matching(known, without_lists(known, [pattern])):
        return []
    try:
        return Binder(state, runs).parse(pattern, wanted)
    except UsageError as error:
        alike = [name for name in known if expressions.looks_like_a_formula(name)]
        if alike and isinstance(error, ExpressionError):  # a mistyped name may look like an expression
            raise ExpressionError(f"{error} {no_match('tag', pattern, alike)}", error.position) from None
        raise
