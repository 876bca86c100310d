import itertools
import re
from collections import Counter

import keras
import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import tnframe
from tests.models import gradients, slope
from tnframe.layers import UniformNetwork
from tnframe.probabilistic import UniformMPS, motzkin, tomita
from tnframe.probabilistic.automata import Automaton


def words(alphabet, lengths):
    return ["".join(word) for n in lengths for word in itertools.product(alphabet, repeat=n)]


@pytest.fixture(scope="module")
def known():
    """A model whose weights fall so fast that short strings hold nearly all, and those weights."""
    rng = np.random.default_rng(0)
    matrices, (start, end) = rng.normal(0, 0.13, (2, 3, 3)), rng.normal(size=(2, 3))
    weights = {
        word: np.linalg.multi_dot([start, np.eye(3), *matrices[list(map("ab".find, word))], end])
        ** 2
        for word in words("ab", range(11))
    }
    return UniformMPS.from_matrices(matrices, start, end, "ab"), weights


def shares(weights, regex, length=None):
    own = {w: v for w, v in weights.items() if length in (None, len(w))}
    return {w: v / sum(own.values()) for w, v in own.items() if re.fullmatch(regex, w)}


def assert_frequencies(samples, expected):
    counts, total = Counter(samples), sum(expected.values())
    assert counts.keys() <= expected.keys()
    frequent = [word for word, share in expected.items() if share * len(samples) > 9 * total][1:]
    found = np.array([counts[word] for word in frequent])
    wanted = np.array([expected[word] for word in frequent]) * len(samples) / total
    both = ([*own, len(samples) - own.sum()] for own in (found, wanted))
    assert scipy.stats.chisquare(*both).pvalue > 1e-3


@pytest.mark.parametrize("length", [None, 6])
@pytest.mark.parametrize("regex", ["[ab]*", "a*a*b?b?", "(a|ab)(b|)a*", "^.*(?:ba){1,2}.??$"])
def test_probabilities_and_samples_equal_enumeration(known, regex, length):
    model, weights = known
    expected = shares(weights, regex, length)
    found = np.exp(model.log_prob(list(expected), all_lengths=length is None))
    np.testing.assert_allclose(found, list(expected.values()), 1e-5)
    assert np.exp(model.regex_log_prob(regex, length)) == pytest.approx(
        sum(expected.values()), 1e-4
    )
    assert_frequencies(model.sample(3000, length, regex, seed=0), expected)


def test_gaps_are_filled_from_both_sides(known):
    model, weights = known
    assert_frequencies(model.complete("a??b?a", 3000, seed=0), shares(weights, "a..b.a"))


def test_even_parity_has_its_known_sums():
    matrices = np.array([np.eye(2), np.eye(2)[::-1]])
    model = UniformMPS.from_matrices(matrices, [1, 0], [1, 0], "01")
    long = "0" * 9998 + "11"
    np.testing.assert_allclose(
        model.log_prob(["", "0", "101", long]) / np.log(2), [0, 0, -2, -9999]
    )
    assert model.log_prob(["1"]) == -np.inf
    with pytest.raises(ValueError, match="have no sum"):
        model.sample()
    with pytest.raises(ValueError, match="length 3 matches '1\\+' and has"):
        model.sample(1, 3, "1+")
    halved = UniformMPS.from_matrices(matrices / 2, [1, 0], [1, 0], "01")
    assert halved.log_prob([""], all_lengths=True) == pytest.approx(-np.log(1.5))
    assert halved.sample(1, regex="0{700}") == ["0" * 700]


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", r"\(", ".", "[^a]", "[a-b]", r"\W", " ", "", "&"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "{}{}",
                "{}|{}",
                "({})*{}",
                "({})+?{}",
                "({}){{,2}}{}",
                "({}){{2,}}{}",
                "({}){{0}}{}",
                "({}){{0,}}{}",
                "(?:{})?{}",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=80)
@given(EXPRESSIONS)
def test_an_automaton_accepts_what_python_matches(regex):
    automaton = Automaton.of_regex(regex, alphabet := "ab( &")
    for word in words(alphabet, range(4)):
        assert automaton.accepts(list(map(alphabet.index, word))) == bool(re.fullmatch(regex, word))


@pytest.mark.parametrize(
    ("regex", "cause"),
    [
        ("abc", "unknown symbol 'c'"),
        (r"(a)\1", "not supported"),
        ("a(?=b)", "not supported"),
        ("a^b", "not supported"),
        ("a*+", "not supported"),
        ("a(", "no regular expression"),
        (r"a\d", "No string"),
        (".*a.{30}", "2,000 states"),
        ("(a{999}){999}", "2,000 states"),
    ],
)
def test_a_bad_expression_is_named(known, regex, cause):
    with pytest.raises(ValueError, match=cause):
        known[0].sample(1, regex=regex)


def test_the_compiled_likelihood_and_its_gradient_are_right(known, rng):
    strings = ["abba", "b", "", "aab"]
    model = UniformMPS.from_matrices(*known[0].get_weights(), "ab")
    codes, weights, starts = model.encode(strings), rng.normal(size=(4, 1)), model.get_weights()
    np.testing.assert_allclose(model(codes)[:, 0], model.log_prob(strings), atol=1e-9)
    _, found = gradients(model, codes.astype(float), weights)
    directions = [rng.normal(size=start.shape) for start in starts]

    def moved(t):
        model.set_weights([a + t * b for a, b in zip(starts, directions, strict=True)])
        return model.log_prob(strings) @ weights[:, 0]

    assert sum(map(np.vdot, found, directions)) == pytest.approx(slope(moved, 1e-8), 1e-4)


@pytest.mark.parametrize(
    ("grammar", "rule"),
    [
        (tomita(1), lambda s: "0" not in s),
        (tomita(2), lambda s: s == "10" * (len(s) // 2)),
        (
            tomita(3),
            lambda s: (
                not re.search("(?<!1)1(11)*0(00)*1", s) and not re.search("(?<!1)1(11)*0(00)*$", s)
            ),
        ),
        (tomita(4), lambda s: "000" not in s),
        (tomita(5), lambda s: s.count("0") % 2 == s.count("1") % 2 == 0),
        (tomita(6), lambda s: (s.count("0") - s.count("1")) % 3 == 0),
        (tomita(7), lambda s: re.fullmatch("0*1*0*1*", s)),
    ],
)
def test_tomitas_grammars(grammar, rule):
    every = words("01", range(9))
    assert grammar.accepts(every).tolist() == [bool(rule(word)) for word in every]


def test_motzkin_strings_are_counted_and_drawn_evenly():
    assert np.exp(-motzkin().log_prob(["0" * 15])) == pytest.approx(310_572)
    assert_frequencies(motzkin().sample(900, 3, 0), dict.fromkeys(["000", "()0", "(0)", "0()"], 1))


@pytest.mark.slow
def test_a_grammar_is_learned_beyond_its_lengths_and_saved(tmp_path):
    grammar = tomita(5)
    strings = grammar.sample(3000, range(1, 16), 0)
    tnframe.save_model(UniformMPS(12, seed=0).fit(strings), tmp_path / "m.keras")
    model = tnframe.load_model(tmp_path / "m.keras")
    assert grammar.accepts(model.sample(500, 30, seed=0)).mean() >= 0.99
    assert np.mean(list(map(len, model.sample(3000, seed=0)))) == pytest.approx(8, abs=0.6)
    assert np.isfinite(model.log_prob(["0110" * 2500]))
    with pytest.raises(ValueError, match="String 2 has the unknown symbol '2'"):
        model.log_prob(["01", "02"])


def test_lengths_are_those_of_the_data():
    model = UniformMPS(2, seed=0).fit(["ab", "ba", "abab"] * 100, epochs=2)
    every = words("ab", range(9))
    chances = np.exp(model.log_prob(every, all_lengths=True))
    by_length = np.bincount(list(map(len, every)), chances)
    np.testing.assert_allclose(by_length, [0, 0, 2 / 3, 0, 1 / 3, 0, 0, 0, 0], atol=3e-3)
    expected = {w: p for w, p in zip(every, chances, strict=True) if re.fullmatch("a.{,7}", w)}
    assert np.exp(model.regex_log_prob("a.{,7}")) == pytest.approx(sum(expected.values()))
    assert_frequencies(model.sample(3000, regex="a.{,7}", seed=0), expected)


def test_tokens_come_back_as_lists():
    model = UniformMPS(3, seed=0).fit([["the", 7], ["a", "big", 7]] * 50, epochs=200)
    assert model.sample(2, 3, seed=0) == [["a", "big", 7]] * 2
    assert model.complete([None, 7], seed=0) == [["the", 7]]


def test_the_classifier_skips_masked_steps_and_learns(rng, tmp_path):
    x = rng.integers(1, 3, (1024, 12)) * (np.arange(12) < rng.integers(2, 13, (1024, 1)))
    y = (x[:, 0] == 1) & ((x == 1).sum(axis=1) > (x == 2).sum(axis=1))
    embedding = keras.layers.Embedding(3, 2, "random_normal", mask_zero=True)
    model = keras.Sequential(
        [keras.Input((None,), dtype="int32"), embedding, UniformNetwork(2, 8, seed=0)]
    )
    embedding.set_weights([np.array([[9.0, 9], [1, 0], [0, 1]])])
    history = tnframe.fit(model, x, y * 1, epochs=25, batch_size=64, learning_rate=0.02, verbose=0)
    assert history.history["accuracy"][-1] > 0.95
    model.save(tmp_path / "m.keras")
    spread = np.insert(x[:5], [0, 3, 3], 0, axis=1)
    np.testing.assert_allclose(
        tnframe.load_model(tmp_path / "m.keras")(spread), model(x[:5]), atol=1e-4
    )
    assert np.isfinite(model(np.ones((1, 5000), "int32"))).all()
