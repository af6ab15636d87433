"""The small words of English, German and Swedish, by their classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class WordClasses:
    language: str
    determiners: str
    prepositions: str
    conjunctions: str
    subjects: str
    verbs: str  # finite auxiliaries
    others: str
    instructions: str  # what tasks say on any subject
    clashes: dict[str, str]  # each class, with those that do not come straight after it

    @cached_property
    def class_of(self) -> dict[str, str]:
        named = ("others", "determiners", "prepositions", "conjunctions", "subjects", "verbs")
        return {word: name for name in named for word in getattr(self, name).split()}

    @cached_property
    def clashing(self) -> list[tuple[str, str]]:
        return [(first, second) for first, seconds in (_CLASHES | self.clashes).items() for second in seconds.split()]

    @cached_property
    def on_no_subject(self) -> frozenset[str]:
        return frozenset([*self.class_of, *self.instructions.split()])


_CLASHES = {
    "determiners": "determiners prepositions conjunctions subjects verbs",
    "prepositions": "prepositions conjunctions subjects verbs",
    "conjunctions": "conjunctions",
    "subjects": "subjects",
    "verbs": "verbs",
}
ENGLISH = WordClasses(
    language="en",
    determiners="the a an my your our their its every",
    prepositions="of to in for with at from by into",
    conjunctions="and or but because if when",
    subjects="i we they he she",
    verbs="is are was were am would should could will can",
    others="""it you that this these those there here have has had be been being do does did not no on as about so than
    then also too very more most much many some any all both each other others such what which who whom whose why how
    where while whether me him her his us them may might must up out over after before between through without within
    one two three only just even own same s t""",
    instructions="""write writing written following topic give gives reasons answer include relevant example examples
    knowledge experience extent agree disagree discuss view views opinion statement summarise summarize information
    selecting reporting main features make comparisons report university lecturer describe describes describing show
    shows shown below chart charts graph graphs table tables diagram diagrams bar pie line least words spend minutes
    task advantages disadvantages outweigh people think believe say argue illustrates compare compares different""",
    clashes={"subjects": "subjects determiners prepositions", "verbs": "verbs conjunctions"},
)
GERMAN = WordClasses(
    language="de",
    determiners="ein eine einen einem einer mein meine meinen meinem meiner dein deine deinen des im am zum zur vom",
    prepositions="in für mit von bei aus nach zu",
    conjunctions="und oder dass weil wenn ob",
    subjects="ich wir du er man",
    verbs="ist sind bin bist habe hast hat war kann kannst möchte muss will wird",
    others="""der die das den dem sie es ihr ihre ihnen mir mich dir dich uns sich nicht auch noch schon sehr so wie was
    wer wo warum aber als an auf um über unter vor haben sein werden können diese dieser dieses alle viele mehr nur""",
    instructions="""schreiben schreibe schreib beschreiben beschreibe erzählen berichten begründen meinung thema text
    brief mail wörter mindestens aufgabe punkte folgende folgenden""",
    clashes={"subjects": "subjects conjunctions"},
)
SWEDISH = WordClasses(
    language="sv",
    determiners="en ett min mitt mina din ditt dina sin sitt sina varje",
    prepositions="i på av från hos till",
    conjunctions="och eller men eftersom när",
    subjects="jag vi du hon han man",
    verbs="är har ska kan vill måste hade skulle",
    others="""det den de att som för med om inte var så mig dig sig oss dem också mycket många alla vad hur varför där
    här bara mer än efter under över vid ha vara bli blir""",
    instructions="skriv berätta beskriv diskutera motivera förklara åsikt tycker ämnet text brev ord minst uppgift",
    clashes={},
)


def classes_for(words: Sequence[str]) -> WordClasses:
    """Of the language that knows most of the first words, which are in lower case."""
    return max((ENGLISH, GERMAN, SWEDISH), key=lambda each: sum(map(each.class_of.__contains__, words[:200])))
