"""A run's summary as text."""

from textwrap import fill
from typing import Any

from fedlite.metrics import within_bounds
from fedlite.runs.display.text import fairness_text, number, table
from fedlite.runs.fairness import rests_on_noise

NEAR_CHANCE = 0.1  # of the way from the score of guessing to a perfect score
NEAR_CHANCE_IF_HARMED = 0.25  # the same, under an attack, noise or Krum
WHOSE = {"global": "the global model", "personal": "clients' own models", "reward": "rewards"}
WIDTH = 100  # characters
LISTED = 30  # clients; the summary itself has them all
Summary = dict[str, Any]


def report(s: Summary) -> str:
    """A heading, a table of the clients, the totals, and the verdict if the model is useless."""
    if s["method"].partition(" + ")[0] == "Gossip":  # 0.1.0 scored the mean, which nobody holds
        s = s | dict.fromkeys(["global_accuracy", "global_loss", "r2", "rmse"])
    n = len(s["client_sizes"])
    columns = _clients(s)
    totals = _totals(s)
    lines = [
        f"{s['method']} on {s['data']}: {n} clients, {s['rounds']} rounds, seed {s['seed']}",
        *([f"Split: {s['split']}"] if s["split"] else []),
        f"{s['account']}\n" if s["account"] else "",
        table(list(columns), list(zip(*columns.values()))[:LISTED]),
        f"... and {n - LISTED} more\n" if n > LISTED else "",
        *(fill(f"{name:<19}{x}", WIDTH, subsequent_indent=19 * " ") for name, x in totals.items()),
    ]
    if found := verdict(s):
        lines += ["", fill(f"{s['method']}: {found}.", WIDTH)]
    return "\n".join(lines)


def verdict(s: Summary) -> str | None:
    """What is wrong with a model that is not finite or is near chance, and the likely cause."""
    if s["parts"] and s["bytes_down"] and not s["bytes_up"]:
        return "every reply was lost or late, so nothing was trained"
    causes = []
    if s["attacked"]:
        causes.append("the attack")
    if s["epsilon"] is not None:
        causes.append("privacy's noise")
    if any(part.startswith("Krum(") for part in s["parts"]):
        causes.append("Krum's use of one client in each round")
    cause = " and ".join(causes)
    if s["ruined"]:
        whose = " and ".join(WHOSE[name] for name in s["ruined"])
        ruined = f"ruined by {cause}" if cause else "ruined"
        return f"{ruined}. There is no score for {whose}, whose weights or outputs are not finite"
    if found := _near_chance(s, NEAR_CHANCE_IF_HARMED if cause else NEAR_CHANCE):
        return f"probably ruined by {cause}, and {found}" if cause else found
    return None


def _near_chance(s: Summary, limit: float) -> str | None:
    """It judges the global model or, if the method has none, the clients' own."""
    if s["task"] == "classification":
        score, baseline = s["global_accuracy"], s["majority_share"]
        words = "It is right on {:.1%} of the test rows, and {}always naming the commonest class "
        words += "is right on {:.1%}"
        personal = s["personal_accuracy"]
    else:
        score, baseline = s["r2"], 0.0
        words = "It has an R2 of {:.3g}, and {}always giving the mean has {:.3g}"
        personal = s["personal_r2"]
    who = ""
    if score is None:
        score, baseline, who = personal, s["personal_baseline"], "each client "
    if score is None or baseline in (None, 1):  # where guessing is perfect, no score can tell
        return None
    if score - baseline >= limit * (1 - baseline):
        return None
    ranking = f". Its AUC is {s['auc']:.2f}" if s["auc"] else ""  # a rare class may still rank well
    return "near chance. " + words.format(score, who, baseline) + ranking


def _clients(s: Summary) -> dict[str, Any]:
    """The table's columns."""
    indices = range(len(s["client_sizes"]))
    names = s["client_names"]
    columns: dict[str, Any] = {"client": names or indices}
    if names:
        columns["index"] = indices
    columns["rows"] = s["client_sizes"]
    if s["client_test_sizes"]:
        columns["test rows"] = s["client_test_sizes"]
    if s["task"] == "classification":
        scores = {"personal": s["client_accuracies"], "own majority": s["client_baselines"]}
        spec = ".1%"
    else:
        scores = {"personal RMSE": s["client_rmse"], "own mean's RMSE": s["client_baselines"]}
        spec = ".4g"
    scores["contribution"] = s["contributions"]
    scores["reward"] = s["rewards"]
    scores["best held (V)"] = s["best_held"]
    for heading, values in scores.items():
        if values:
            columns[heading] = [number(x, spec) for x in values]
    if s["rate"] is not None:
        c, a = s["contributions"], s["rewards"]
        columns["band"] = map(_band, c, a, within_bounds(c, a, s["alpha"]))
    if s["held_out"]:
        columns["held out"] = ["yes" if i in s["held_out"] else "no" for i in indices]
    return columns


def _band(contribution: float, reward: float, is_inside: bool) -> str:
    if reward > contribution:
        return "inside" if is_inside else "above"
    return "no gain" if reward == contribution else "worse off"


def _totals(s: Summary) -> dict[str, str]:
    for_classes = s["task"] == "classification"
    totals = _accuracies(s) if for_classes else _errors(s)
    if s["global_loss"] is not None:
        train, test = number(s["train_loss"], ".4g"), number(s["global_loss"], ".4g")
        totals["global loss"] = f"{train} on training rows, {test} on test rows"
    if s["rate"] is not None:
        totals |= _fairness(s)
    totals["traffic"] = f"{s['bytes_down'] / 1e6:.2f} MB down, {s['bytes_up'] / 1e6:.2f} MB up"
    if s["seconds"] is not None:
        totals["simulated time"] = f"{s['seconds']:.1f} s"
    if s["delta"] is not None:
        totals["privacy"] = _privacy(s)
    n = len(s["client_sizes"])
    measure, spec = ("accuracy", ".1%") if for_classes else ("rmse", ".4g")
    groups = {"never drawn": s["never_drawn"], "held out": len(s["held_out"] or [])}
    for name, count in ({"drawn": n - sum(groups.values())} | groups).items():
        if count and any(groups.values()):
            score = number(s[f"{name.replace(' ', '_')}_{measure}"], spec)
            totals[name] = f"{count} of {n} clients, personal {measure} {score}"
    return totals


def _accuracies(s: Summary) -> dict[str, str]:
    totals = {"global accuracy": number(s["global_accuracy"])}
    if None not in (s["global_accuracy"], s["majority_share"]):
        totals["majority's share"] = number(s["majority_share"])
        totals["balanced accuracy"] = f"{s['balanced_accuracy']:.1%}, AUC {number(s['auc'], '.3f')}"
    totals["personal accuracy"] = (
        f"{number(s['personal_accuracy'])} weighted by size, "
        f"{number(s['personal_accuracy_unweighted'])} unweighted"
    )
    if s["personal_baseline"] is not None:
        totals["own majorities"] = f"{s['personal_baseline']:.1%} weighted by size"
    return totals


def _errors(s: Summary) -> dict[str, str]:
    totals = {
        name: f"R2 {number(s[f'{key}r2'], '#.3g')}, RMSE {number(s[f'{key}rmse'], '.4g')}"
        for name, key in (("global model", ""), ("personal models", "personal_"))
    }
    if s["personal_baseline"] is not None:
        totals["own means"] = f"R2 {s['personal_baseline']:.3f}"
    return totals


def _privacy(s: Summary) -> str:
    if s["epsilon"] is None:
        return "none, without noise"
    text = (
        f"epsilon {s['epsilon']:.2f} at delta {s['delta']:g} for one client added or removed, "
        "against someone who gets only the global model with its scaling. It does not hold against "
        "the server, or anyone with the seed, these scores, a personal model or the run's folder"
    )
    if rounds := s["preprocessing_rounds"]:
        text += f". It includes {rounds} rounds that fitted the scaling"
    return text


def _fairness(s: Summary) -> dict[str, str]:
    spread = max(s["rewards"]) - min(s["rewards"])
    fairness = fairness_text(s)
    if len(s["rewards"]) < 3:
        fairness = "undefined for under three clients"
    elif s["fairness"] is None or rests_on_noise(s):
        fairness = "undefined: the rewards or the contributions differ by noise alone"
    totals = {
        "fairness": fairness,
        "rate": f"{s['rate']:.2f} (alpha = {s['alpha']})",
        "maximum accuracy": number(s["max_accuracy"]),
        "spread of rewards": f"{100 * spread:.1f} points",
    }
    if (best := s["best_round"]) and len(s["history"]["round"]) > 1:
        totals["round best on V"] = (
            f"{best['round']}: fairness {fairness_text(best)}, "
            f"rate {best['rate']:.2f}, maximum accuracy {number(best['max_accuracy'])}"
        )
    return totals
