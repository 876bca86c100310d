"""The uniform matrix product state of Miller, Rabusseau and Terilla (2021)."""

import json
import math
import numbers
import reprlib
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import keras
import numpy as np
import scipy.special

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_size
from tnframe.layers.losses import NegativeLogLikelihood
from tnframe.layers.persistence import FORMAT_VERSION, current_config
from tnframe.layers.uniform import UniformBorn
from tnframe.probabilistic.automata import Automaton
from tnframe.probabilistic.strings import Strings, padded
from tnframe.training.briefly import train

type Text = str | Sequence[Any]
_MOST_SYMBOLS, _USUAL_STEPS, _MOST_PADDING = 5000, 2000, 20


@keras.saving.register_keras_serializable("tnframe")
class UniformMPS(keras.Model):
    """A distribution of strings, or of lists of tokens, with one matrix for each symbol.

    Called as a Keras model, it takes what `encode` gives and returns `log_prob`.

    Args:
        alphabet: A string of characters, or a list of tokens that are text or integers. By default
            those of the first `fit`. Samples are strings in the first case, and else lists.
    """

    def __init__(
        self,
        bond_dim: int = 16,
        alphabet: Text | None = None,
        *,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        check_size("bond_dim", bond_dim)
        self.bond_dim, self.seed, self._alphabet = int(bond_dim), seed, "null"
        self._lengths = "[]"
        if alphabet is not None:
            self._adopt(alphabet, self._new_chain(alphabet))

    @property
    def alphabet(self) -> Text | None:
        # As text, which Keras does not walk.
        return json.loads(self._alphabet)

    @classmethod
    def from_matrices(cls, matrices: Any, start: Any, end: Any, alphabet: Text) -> Self:
        """The weight of a string is (start · its symbols' matrices · end)²."""
        model = cls(len(start), alphabet, dtype="float64")
        model.chain.set_weights(list(map(np.asarray, (matrices, start, end))))
        return model

    def _new_chain(self, alphabet: Text) -> UniformBorn:
        is_plain = all(isinstance(token, str | numbers.Integral) for token in alphabet)
        if not is_plain or not 0 < len(set(alphabet)) == len(alphabet) <= _MOST_SYMBOLS:
            raise ValueError(
                f"An alphabet has 1 to {_MOST_SYMBOLS:,} different symbols, which are text or "
                f"integers. Received {len(alphabet):,}: {reprlib.repr(alphabet)}."
            )
        return UniformBorn(len(alphabet), self.bond_dim, seed=self.seed, dtype=self.dtype_policy)

    def _adopt(self, alphabet: Text, chain: UniformBorn) -> None:
        tokens = alphabet if isinstance(alphabet, str) else list(alphabet)
        self._alphabet, self.chain, self.built = json.dumps(tokens, default=int), chain, True

    def call(self, inputs: Array) -> Array:
        return self.chain(inputs)

    def encode(self, strings: Iterable[Text]) -> Array:
        """`(strings, time)`: the symbols' places in the alphabet, from 1, and then zeros."""
        return padded(_coded(_listed(strings), self._known_alphabet()))

    def fit(
        self,
        strings: Iterable[Text],
        *,
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.02,
        callbacks: Sequence[Any] = (),
    ) -> Self:
        """Maximises the likelihood within each length, and counts the lengths.

        By default it takes about 2,000 steps. If it fails, the model is as it was.
        """
        check_size("batch_size", batch_size)
        strings = _listed(strings)
        alphabet = self.alphabet or _alphabet_of(strings)
        coded, chain = (
            _coded(strings, alphabet),
            self.chain if self.alphabet else self._new_chain(alphabet),
        )
        if (codes := padded(coded)).size > _MOST_PADDING * (np.count_nonzero(codes) + len(codes)):
            warnings.warn(
                f"Each step is as slow as the longest string, of {codes.shape[1]:,} symbols, and "
                "most are far shorter. Cut it, or leave it out.",
                stacklevel=2,
            )
        size, rng = min(batch_size, len(coded)), np.random.default_rng(self.seed)
        epochs = epochs or math.ceil(_USUAL_STEPS * size / len(coded))
        options: dict[str, Any] = {
            "epochs": epochs,
            "batch_size": size,
            "learning_rate": learning_rate,
        }
        options |= {"loss": NegativeLogLikelihood(), "seed": int(rng.integers(2**31))}
        history = train(chain, codes, callbacks, "Training", **options)
        if not self.alphabet:
            self._adopt(alphabet, chain)
        self._lengths = json.dumps(sorted(Counter(map(len, coded)).items()))
        self.history = history
        return self

    def log_prob(self, strings: Iterable[Text], all_lengths: bool = False) -> Array:
        """Of each string among those of its length, or among all strings."""
        coded = _coded(_listed(strings), self._known_alphabet())
        own, lengths, every = self._strings(), list(map(len, coded)), self._automaton(None)
        if all_lengths:
            factors = np.fromiter(own.length_factors(), float, max(lengths) + 1)
            factors -= scipy.special.logsumexp(own.log_lengths(every))
        else:
            factors = -np.nan_to_num(own.log_masses(every, max(lengths)), neginf=0)
        return own.log_weights(coded) + factors[lengths]

    def regex_log_prob(self, regex: str, length: int | None = None) -> float:
        """That a string matches, among those of one length or among all. Each counts once."""
        automata, own = (self._automaton(regex), self._automaton(None)), self._strings()
        if (length := _checked(length)) is None:
            part, whole = (scipy.special.logsumexp(own.log_lengths(one)) for one in automata)
        else:
            part, whole = (own.log_masses(one, length)[-1] for one in automata)
        return float(part if part == -np.inf else part - whole)

    def sample(
        self, count: int = 1, length: int | None = None, regex: str | None = None, seed: Any = None
    ) -> list[Any]:
        """Exact samples, of one length or of any, and among those that match `regex`."""
        check_size("count", count)
        automaton, own, rng = (
            self._automaton(regex),
            self._strings(),
            np.random.default_rng(seed),
        )
        lengths = np.full(count, _checked(length) or 0)
        if length is None and np.isfinite(masses := own.log_lengths(automaton)).any():
            lengths = rng.choice(len(masses), count, p=scipy.special.softmax(masses))
        found = own.sample(automaton, lengths, rng)
        sized, matching = (
            f" of length {length}" * (length is not None),
            f" matches {regex!r} and" * (regex is not None),
        )
        return self._decoded(found, f"No string{sized}{matching} has a probability above 0.")

    def complete(self, text: Text, count: int = 1, gap: Any = "?", seed: Any = None) -> list[Any]:
        """Exact samples for the places that hold `gap` or None, given all others."""
        check_size("count", count)
        alphabet = self._known_alphabet()
        is_gap = np.array([symbol is None or symbol == gap for symbol in text], bool)
        (codes,) = _coded([[s for s, own in zip(text, is_gap, strict=True) if not own]], alphabet)
        allowed = np.ones((len(text), len(alphabet)), bool)
        allowed[~is_gap] = codes[:, None] == np.arange(len(alphabet))
        arguments = self._automaton(None), np.full(count, len(text)), np.random.default_rng(seed)
        found = self._strings().sample(*arguments, allowed)
        return self._decoded(found, f"Every completion of {text!r} has the probability 0.")

    def _strings(self) -> Strings:
        matrices, start, end = (np.asarray(own, "float64") for own in self.chain.get_weights())
        return Strings(matrices, start, end, dict(json.loads(self._lengths)))

    def _known_alphabet(self) -> Text:
        if not (alphabet := self.alphabet):
            raise ValueError("The model has no symbols yet. Call `fit`, or give it an `alphabet`.")
        return alphabet

    def _automaton(self, regex: str | None) -> Automaton:
        alphabet = self._known_alphabet()
        return (
            Automaton.of_all(len(alphabet))
            if regex is None
            else Automaton.of_regex(regex, alphabet)
        )

    def _decoded(self, found: list[Array] | None, refusal: str) -> list[Any]:
        if found is None:
            raise ValueError(refusal)
        alphabet = self._known_alphabet()
        lists = [[alphabet[code] for code in row.tolist()] for row in found]
        return list(map("".join, lists)) if isinstance(alphabet, str) else lists

    def get_config(self) -> dict[str, Any]:
        own = {"bond_dim": self.bond_dim, "alphabet": self._alphabet, "seed": self.seed}
        names = {"name": self.name, "dtype": self.dtype_policy.name}
        return {**names, **own, "lengths": self._lengths, "format_version": FORMAT_VERSION}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        own = {**current_config(config), "alphabet": json.loads(config["alphabet"])}
        lengths, model = own.pop("lengths"), cls(**own)
        model._lengths = lengths
        return model


def _checked(length: int | None) -> int | None:
    if length not in (None, 0):
        check_size("length", length)
    return length


def _listed(strings: Iterable[Text]) -> list[Text]:
    found = [] if isinstance(strings, str) or hasattr(strings, "columns") else list(strings)
    for number in (k for k, text in enumerate(found) if not hasattr(text, "__len__")):
        raise ValueError(f"String {number + 1} is {found[number]!r}, and no text. Leave it out.")
    if not found:
        raise ValueError(
            f"Give a list or one column of strings, or of token lists. "
            f"Received: {reprlib.repr(strings)}."
        )
    return found


def _alphabet_of(strings: Sequence[Text]) -> Text:
    symbols = sorted(set().union(*strings), key=lambda symbol: (isinstance(symbol, str), symbol))
    return "".join(symbols) if all(isinstance(text, str) for text in strings) else symbols


def _coded(strings: Sequence[Text], alphabet: Text) -> list[Array]:
    places, found = {symbol: place for place, symbol in enumerate(alphabet)}, []
    for number, text in enumerate(strings):
        try:
            found.append(np.array([places[symbol] for symbol in text], "int32"))
        except KeyError as error:
            raise ValueError(
                f"String {number + 1} has the unknown symbol {error.args[0]!r}. The model's "
                f"symbols are {list(alphabet[:40])}."
            ) from None
    return found
