"""Right answers earn their marks, wrong ones get a hint, and the library's earn nothing."""

import pytest
from course.assignments import NAMES, edited, grader_of, namespace_of, solution_cells, source_of

SEEDS = [0, 1, 2027]
START = "# BEGIN SOLUTION"

# For each question: text of the solution, what a student writes instead, and words of the hint.
WRONG = {
    ("1-fedavg", "gradient"): [
        (" / len(y)", "", "divide by n"),
        (" + ridge * w", "", "ridge term is missing"),
        ("np.exp(X @ w) - y", "y - np.exp(X @ w)", "wrong sign"),
        ("X.T @", "X @", "It raised ValueError"),
    ],
    ("1-fedavg", "batches"): [
        ("permutation(n), -(-n // size)", "permutation(n)[: n - n % size], n // size", "drop the"),
        ("-(-n // size)", "range(size, n, size)", "Even them out"),
        ("-(-n // size)", "n // size + 1", "there should be"),
        ("rng.permutation(n)", "np.arange(n)", "Shuffle the rows"),
        ("rng.permutation(n)", "np.random.default_rng().permutation(n)", "Shuffle with rng"),
    ],
    ("1-fedavg", "local_sgd"): [
        ("w = w - lr", "w -= lr", "changed its input (argument 1)"),
        ("in parts", "in parts[:-1]", "last batch was dropped"),
        ("X[rows], y[rows]", "X, y", "used all rows"),
    ],
    ("1-fedavg", "weighted_mean"): [
        (", weights=sizes", "", "unweighted"),
        (START, "models *= sizes[:, None]", "changed its input"),
        ("weights=sizes)", "weights=sizes).astype('f')", "Keep to float64"),
        ("axis=0, weights=sizes", "axis=1", "shape (3,), but got (4,)"),
        ("return ", "", "got None"),
    ],
    ("1-fedavg", "fedavg_round"): [
        ("weighted_mean(models, sizes)", "models.mean(axis=0)", "unweighted"),
        ("server_lr * ", "", "server_lr was not used"),
        ("return w\n", "return 0 * w\n", "nobody answers"),
    ],
    ("2-drift", "dirichlet_split"): [
        ("owner == client)", "owner == client)[1:]", "Rows are lost"),
        ("alpha * shares", "alpha * np.ones(len(shares))", "proportions `shares`"),
        ("rng.dirichlet(alpha * shares)", "shares", "Is alpha used"),
        ("rng.permutation", "", "Shuffle"),
    ],
    ("2-drift", "proximal"): [
        ("np.sum(mu * (x - w) ** 2)", "np.sqrt(np.sum(mu * (x - w) ** 2))", "not squared"),
        ("np.sum(mu * (x - w) ** 2)", "np.linalg.norm(mu * (x - w))", "not squared"),
        (" / 2", "", "one half"),
        (", mu * (x - w)", ", mu * (w - x)", "wrong sign"),
        (", mu * (x - w)", "", "not of the form asked for"),
    ],
    ("2-drift", "fedprox_round"): [
        ("proximal(x, w, mu)", "proximal(x, x, mu)", "no effect"),
        ("proximal(x, w, mu)[1]", "mu * (x - w) / (np.linalg.norm(x - w) or 1)", "norm squared"),
        ("range(count)", "range(1, count)", "one step too few"),
    ],
    ("2-drift", "scaffold_client"): [
        ("len(batches) * sum(lrs)", "sum(lrs)", "you counted epochs"),
        ("sum(lrs)", "len(lrs) * lr", "Wrong step count"),
        ("sum(lrs)", "len(lrs) * lrs[0]", "Wrong step count"),
        ("- c_i + c)", "+ c_i - c)", "wrong sign"),
    ],
    ("2-drift", "scaffold_server"): [
        ("sizes.sum()", "n.sum()", "divided by the sampled clients"),
        ("n @ dc / sizes.sum()", "dc.sum(axis=0) / len(drawn)", "divided by the sampled clients"),
        ("dx / n.sum()", "dx / sizes.sum()", "drawn clients only"),
    ],
    ("3-fairness", "fairness"): [
        ("return np.nan", "return 100.0", "Constant rewards"),
        ("return np.nan", "pass", "Constant"),
        ("sizes / sizes.sum()", "np.ones(len(c)) / len(c)", "unweighted"),
    ],
    ("3-fairness", "rate"): [
        (" & (a <= upper)", "", "Constant rewards are not fair"),
        ("c < a", "c <= a", "gained nothing"),
        ("a <= upper", "a < upper", "on its upper bound"),
    ],
    ("3-fairness", "pick_widths"): [
        (" | (c == c.max())", "", "top contributor"),
        ("ladder > c", "ladder >= c", "gains nothing"),
    ],
    ("3-fairness", "nested_masks"): [
        ("(-importance, counts)", "(-importance,)", "do not roll"),
        ("-importance", "importance", "more important"),
        ("np.argsort(ranking)", "np.array([np.roll(ranking, 3 * i) for i in range(4)])", "nested"),
    ],
    ("3-fairness", "masked_mean"): [
        ("out=w.copy()", "out=0 * w", "nobody held was zeroed"),
        ("sizes @ masks", "np.full(len(w), sizes.sum())", "averaged in as zeros"),
        ("np.where(masks, models, 0)", "(masks * models)", "Junk"),
        ("sizes @ masks", "sizes @ (masks & (models != 0))", "held 0"),
    ],
    ("4-personalization", "ditto"): [
        ("upload = w\n", "upload = v = w\n", "reset to w"),
        ("lam * w", "lam * upload", "keep w fixed"),
        ("return upload, v", "return v, v", "uploaded the personal model"),
        ("lr * lam * w) / (1 + lr * lam)", "lr * lam * (w - v))", "usual step"),
    ],
    ("4-personalization", "split"): [
        (" if key not in kept", "", "would be uploaded"),
        ('key.split(".")[0] in private', "key.startswith(tuple(private))", "fc10.weight is kept"),
    ],
    ("4-personalization", "fedrep"): [
        ("shared_steps), kept", "shared_steps) | kept, kept", "head was uploaded"),
        ("shared, kept_steps)", "shared, shared_steps)", "swapped"),
    ],
    ("4-personalization", "gate"): [
        (">=", ">", "use >=, not >"),
        ("np.median", "np.mean", "Use the median"),
        ("global_grads - personal_grads", "personal_grads - global_grads", "sign is reversed"),
    ],
    ("4-personalization", "penalty"): [
        ("gates * (root - 1)", "root - 1", "gates are ignored"),
        ("(gates / root)", "gates", "Differentiate the root"),
        ("gates / root", "1 / root", "closed channel"),
    ],
    ("5-theory", "constants"): [
        ("spectra.max(), spectra.min()", "spectra.min(), spectra.max()", "L and mu are swapped"),
        (" + ridge", "", "ridge adds"),
    ],
    ("5-theory", "heterogeneity"): [(", weights=[len(y) for _, y in clients]", "", "Weight the")],
    ("5-theory", "step_size"): [
        (START, "L, mu = mu, L", "L and mu are swapped"),
        ("L / mu", "mu / L", "L and mu swapped"),
        (", E)", ", 1)", "more than halves"),
        (" - 1", "", "smaller gamma"),
    ],
    ("5-theory", "bound"): [
        (START, "return np.inf", "vacuous"),
        ("return max", "return 10 * max", "vacuous"),
        ("(gamma + 1) * first", "0", "fails at t = 1."),
        ("beta**2 * B / (mu**2 * (beta - 1))", "4 * B / mu**2", "depends on beta"),
        ("mu**2", "mu", "power of mu"),
    ],
    ("5-theory", "hessians"): [
        ("Q @ np.diag([mu, *between, L]) @ Q.T", "np.diag([mu, *between, L])", "diagonal"),
        ("@ Q.T", "@ Q.T + np.eye(dim, k=1)", "not symmetric"),
        (START, "return np.eye(dim)", "Return a strategy"),
    ],
    ("6-audit", "counterexample"): [
        ("(L - mu) / 2", "0.9 * (L + mu) / 2", "premise fails: the eigenvalues"),
        ("[b / a, 1]", "[1, 1]", "so does the claim"),
        ("[False, False]", "[False, True]", "large must keep"),
    ],
    ("6-audit", "test_weights"): [
        (START, "assert False", "always fails"),
        (START, "return", "passes a version that has the wrong weights"),
        ("np.allclose(result, 3)", "result > 2.1", "passes a version that has the wrong weights"),
        (START, "1 / 0", "ZeroDivisionError"),
        ("np.allclose(result, 3)", "result == 3", "rounds differently"),
    ],
    ("6-audit", "test_steps"): [
        (
            "[[8.0]]), sizes=[1], steps=[2]",
            "[[8.0]] * 2), sizes=[1, 1], steps=[2, 2]",
            "also blames",
        )
    ],
}
# Right, but not as the solution has it.
ALSO_RIGHT = {
    ("1-fedavg", "batches"): (
        "np.array_split(rng.permutation(n), -(-n // size))",
        "(lambda p, k: [p[i::k] for i in range(k)])(rng.permutation(n).tolist(), -(-n // size))",
    ),
    ("2-drift", "dirichlet_split"): ("np.round", "np.floor"),
    ("5-theory", "bound"): ("max(beta", "np.add(beta"),
    ("6-audit", "test_inputs"): ("assert np.allclose(w, 0)", "np.testing.assert_allclose(w, 0)"),
}
QUESTIONS = [(name, question) for name in NAMES for question in source_of(name).points]


def hints(name, question, answer, seeds=SEEDS):
    namespace = namespace_of(name, **{question: answer})
    return [grader_of(name, seed).hint(question, namespace) for seed in seeds]


@pytest.mark.parametrize(("name", "question"), QUESTIONS)
def test_the_solution_is_right_on_any_seed(name, question):
    assert hints(name, question, solution_cells(name)[question]) == [None] * len(SEEDS)


@pytest.mark.parametrize(("name", "question"), ALSO_RIGHT)
def test_another_right_answer_is_accepted(name, question):
    answer = edited(name, question, *ALSO_RIGHT[name, question])
    assert hints(name, question, answer) == [None] * len(SEEDS)


@pytest.mark.parametrize(
    ("name", "question", "old", "new", "words"),
    [(*key, *case) for key, cases in WRONG.items() for case in cases],
)
def test_a_wrong_answer_gets_a_hint_that_names_the_mistake(name, question, old, new, words):
    for hint in hints(name, question, edited(name, question, old, new)):
        assert hint and words in hint


@pytest.mark.parametrize(("name", "question"), QUESTIONS)
@pytest.mark.parametrize("body", ["return None", "return 0", "return args[0]", "assert False"])
def test_an_empty_gesture_earns_nothing(name, question, body):
    assert all(hints(name, question, f"def {question}(*args): {body}", seeds=[0]))


@pytest.mark.parametrize(("name", "question"), QUESTIONS)
def test_every_question_refuses_a_right_answer_that_uses_the_library(name, question):
    answer = edited(name, question, START, "import fedlite; fedlite.metrics.rate([0.1], [0.2])")
    assert "calls the library (fedlite.metrics.rate)" in hints(name, question, answer, [0])[0]


@pytest.mark.parametrize(
    "answer",
    [
        "import fedlite as fl\ndef rate(*args): return fl.metrics.rate(*args)",
        "from fedlite.metrics import rate",
        "from fedlite.metrics import within_bounds as mine\nrate = lambda *a: mine(*a).mean()",
        "def rate(*args):\n from fedlite.metrics import rate\n return rate(*args)",
        "import fedlite\ndef help(*a): return fedlite.metrics.rate(*a)\nrate = lambda *a: help(*a)",
        "import fedlite, concurrent.futures as f\ndef rate(*args):\n"
        " with f.ThreadPoolExecutor() as p: return p.submit(fedlite.metrics.rate, *args).result()",
    ],
    ids=["call", "import", "alias", "import inside", "helper", "thread"],
)
def test_the_librarys_own_answer_loses_that_question_only(answer):
    grader, namespace = grader_of("3-fairness"), namespace_of("3-fairness", rate=answer)
    assert namespace["rate"]([0.5, 0.25], [0.9, 0.9], 0.5) == 0.5  # it is right
    assert "calls the library" in grader.hint("rate", namespace)
    assert [q for q in grader.points if grader.hint(q, namespace)] == ["rate"]


def test_a_library_call_that_waits_until_after_the_answer_returns_is_seen():
    answer = (
        "from fedlite.theory.strategies import quadratics\n"
        "ready = {d: quadratics(1, d) for d in range(2, 6)}\n"
        "def hessians(dim, mu, L): return ready[dim].map(lambda problem: problem.H[0])"
    )
    assert "calls the library" in hints("5-theory", "hessians", answer, [0])[0]


def test_the_checks_finite_differences_are_not_an_answer():
    answer = (
        "from fedlite.course import slopes\n"
        "def gradient(w, X, y, ridge):\n"
        " return slopes(lambda w: np.mean(np.exp(X @ w) - y * (X @ w)) + ridge / 2 * w @ w, w)"
    )
    assert "calls the library" in hints("1-fedavg", "gradient", answer, [0])[0]


def test_answers_learnt_by_heart_fail_on_another_seed():
    learnt, right = {}, namespace_of("1-fedavg")["weighted_mean"]

    def learn(models, sizes):
        return learnt.setdefault(models.shape, right(models, sizes))

    def recite(models, sizes):
        return learnt[models.shape]

    for answer in (learn, recite):
        assert grader_of("1-fedavg", 0).hint("weighted_mean", {"weighted_mean": answer}) is None
    assert grader_of("1-fedavg", 1).hint("weighted_mean", {"weighted_mean": recite})
