"""The table formats, each a declaration of what its columns mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from ktray.data.logs.outcomes import Outcomes
from ktray.data.logs.rows import NO_OUTCOME
from ktray.data.logs.spelling import SKILL_JOINER
from ktray.data.logs.table import FILE

REQUIRED = ("student", "skill", "correct")
OPTIONAL = ("item", "attempt", "fold")  # looked for in every format
MARKED_SKILLS = "marked skills"  # the column that a joined Q-matrix gives
TIME_OF = "time_of"  # the column of a converted log that has the value of `data.times`
KC_MODEL = "KC (...)"  # stands for the columns of the chosen model of knowledge components


@dataclass(frozen=True)
class Format:
    """Each role lists the names its column may have, best first.

    Names with `|` between them are as good as each other, and those after a `>` are looser.
    """

    name: str
    roles: Mapping[str, str]
    signs: tuple[str, ...] = ()  # other roles whose columns must be there for a file to be in this format
    separator: str | None = None  # a regular expression for what joins several skills
    missing: tuple[str, ...] = ()  # what stands for no skill or item
    outcomes: Outcomes = field(default_factory=lambda: Outcomes(partial_is_wrong=True))
    line_records: bool = False  # one record a line, whatever its quotes, and empty cells may be left off
    unit: str | None = None  # of its times
    has_clock: bool = True  # so no other column is looked at for the time
    from_first_event: bool = False  # its times start at 0 for each student, whatever their size
    lists: bool = False  # a row is a student's history, and each cell a list
    documented: bool = True  # its publisher says what a row is, so rows that look copied are kept
    # Where any log might have the roles' names: columns of which the published file has at least one.
    marks: str = ""
    is_bare: bool = False  # the published file has no other column, and holds only numbers
    layout: bool = False  # its rows are taken out of a wide sheet, so no header is in it

    def with_checks(self) -> "Format":
        """For a file that only looks like the publisher's."""
        return replace(self, documented=False, outcomes=replace(self.outcomes, partial_is_wrong=False))

    def tiers(self, role: str) -> list[list[str]]:
        """A role that the format leaves out may still have a column under one of its usual names."""
        return [tier.split("|") for tier in self.roles.get(role, TABLE.roles.get(role, "")).split(">")]


@lru_cache(2**12)
def name_key(name: str) -> str:
    """`Student ID`, `student_id` and `studentId` are the same name."""
    return re.sub(r"[\W_]", "", name.casefold())


def converted_name(name: str) -> str:
    """Of a feature or a group in a converted log, so that it isn't taken for one of the log's own columns."""
    own = "student", "skills", "item", "correct", "position", "time", "row", "fold", TIME_OF
    return name + "_" * (name_key(name) in map(name_key, own))


def name_words(name: str) -> str:
    """`DateAnswered` and `date_answered` are `date answered`."""
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).casefold().strip()


ENDINGS = (" id", " ids", "", " number", " code", " name")


def _with_ids(*nouns: str) -> str:
    return "|".join(noun + ending for noun in nouns for ending in ENDINGS)


TABLE = Format(
    "table",
    {
        "student": _with_ids("student", "user", "learner", "pupil", "anon student")
        + ">uid|sid|ITEST_id>email|email address>"
        + _with_ids("participant", "respondent", "examinee", "candidate", "person")
        + "|actor id|actor account name|actor mbox|actor name",
        "skill": "skills|kcs|"
        + _with_ids("skill", "kc", "knowledge component")
        + f">concepts|{_with_ids('concept')}>{_with_ids('topic')}|topics|{MARKED_SKILLS}>tag|tags",
        "correct": "correct|is correct|answered correctly|correctness|was correct"
        ">outcome|success|result>score>response|label|grade|mark|points",
        "item": _with_ids("item", "question", "problem", "exercise") + ">qid",
        "answer": "user answer|student answer|given answer|answer given|chosen answer|selected answer"
        "|answer value|answer|response|choice",
        "key": "correct answer|right answer|answer key|correct response|correct choice|solution|key",
        "attempt": "attempt id",
        "fold": "fold",
        "label": "skill name",
    },
    outcomes=Outcomes(),
    documented=False,
    has_clock=False,
)
# What `wide.py` makes of a sheet. A question is its own skill, unless a joined table gives it others.
_WIDE = Format(
    "wide",
    {
        "student": "student",
        "skill": TABLE.roles["skill"] + ">question",
        "correct": "correct",
        "item": "question",
    }
    | {"attempt": "", "label": "question text"},
    layout=True,
    has_clock=False,
)
_ASSISTMENTS = {"student": "user_id", "skill": "skill_id", "correct": "correct", "item": "problem_id"}
_ASSISTMENTS_MARKS = "assistment_id|problem_log_id|ms_first_response|first_action|bottom_hint|tutor_mode"
_DATASHOP = Format(
    "datashop-steps",
    {
        "student": "Anon Student Id",
        "skill": KC_MODEL,
        "correct": "First Attempt",
        "item": "Problem Name",
        "step": "Step Name",
        "order": "First Transaction Time|Step Start Time",
    },
    separator=SKILL_JOINER,
    missing=(".", "NA"),
    outcomes=Outcomes({"hint": 0}, NO_OUTCOME, partial_is_wrong=True),
    line_records=True,
)

# The first that fits is taken.
FORMATS: Sequence[Format] = (
    Format(
        "ktray",
        {"student": "student", "skill": "skills", "item": "item", "correct": "correct"}
        | {"order": "position", "time": "time", "times": TIME_OF, "row": "row", "attempt": ""},
        signs=("order", "time", "row"),
    ),
    Format(
        "assistments2009",
        _ASSISTMENTS | {"order": "order_id", "attempt": "order_id", "label": "skill_name"},
        signs=("order",),
        marks=_ASSISTMENTS_MARKS,
        separator=r"(?<=\d)_(?=\d)",
        missing=("NA",),
        has_clock=False,
    ),
    Format(
        "assistments2012",
        _ASSISTMENTS | {"order": "start_time", "label": "skill"},
        signs=("order", "item"),
        marks=_ASSISTMENTS_MARKS,
        missing=("NA",),
    ),
    Format(
        "assistments2017",
        {
            "student": "studentId|ITEST_id",
            "skill": "skill",
            "correct": "correct",
            "item": "problemId",
            "order": "startTime",
        },
        signs=("order", "item"),
        marks=f"{_ASSISTMENTS_MARKS}|ITEST_id|AveKnow|frIsHelpRequest",
    ),
    replace(
        _DATASHOP,
        name="datashop-transactions",
        roles={**_DATASHOP.roles, "correct": "Outcome", "order": "Time", "try": "Attempt At Step"},
        signs=("try",),
    ),
    replace(
        _DATASHOP,
        name="kdd2010",
        roles={**_DATASHOP.roles, "correct": "Correct First Attempt"},
        outcomes=Outcomes(partial_is_wrong=True),
    ),
    _DATASHOP,
    Format(
        "riiid",
        {"student": "user_id", "skill": "content_id", "correct": "answered_correctly", "order": "timestamp"},
        outcomes=Outcomes({-1: NO_OUTCOME}, partial_is_wrong=True),
        marks="content_type_id|task_container_id|prior_question_elapsed_time",
        unit="ms",
        from_first_event=True,
    ),
    Format(
        "gervet",
        {
            "student": "user_id",
            "item": "item_id",
            "order": "timestamp",
            "correct": "correct",
            "skill": "skill_id",
        },
        signs=("item", "order"),
        outcomes=Outcomes(),
        unit="s",
        is_bare=True,
    ),
    Format(
        "ednet",
        {"student": f"user_id>{FILE}", "skill": "tags", "answer": "user_answer", "key": "correct_answer"}
        | {"item": "question_id", "order": "timestamp", "bundle": "solving_id"},
        signs=("order", "bundle", "item"),
        separator=";",
        missing=("-1",),
    ),
    Format(
        "pykt-csv",
        {
            "student": "uid",
            "skill": "concepts",
            "correct": "responses",
            "item": "questions",
            "fold": "fold",
            "attempt": "is_repeat",
            "mask": "selectmasks",
            "time": "timestamps",
        },
        separator="_",
        missing=("-1",),
        unit="ms",
        lists=True,
    ),
    TABLE,
    Format(
        "assistments2015",
        {"student": "user_id", "skill": "sequence_id", "correct": "correct", "order": "log_id"},
        signs=("order",),
        has_clock=False,
    ),
    replace(_WIDE, outcomes=Outcomes()),
    replace(_WIDE, name="moodle"),
    replace(_WIDE, name="canvas"),
)
