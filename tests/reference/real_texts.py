"""Texts to check published models on, written for this project, except where a source is named."""

# Abraham Lincoln, the Gettysburg Address (1863), in the public domain.
SPEECH = (
    "Four score and seven years ago our fathers brought forth on this continent, a new nation, conceived in Liberty, "
    "and dedicated to the proposition that all men are created equal. Now we are engaged in a great civil war, testing "
    "whether that nation, or any nation so conceived and so dedicated, can long endure. We are met on a great "
    "battle-field of that war."
)
NEWS = (
    "The harbour authority closed the eastern pier on Monday after divers found cracks in four of its supports. "
    "Engineers said that the damage was probably caused by last winter's storms, which threw waves over the sea wall "
    "on three nights in a row. Ferries to the islands will use the fishing dock until repairs are finished, and "
    "passengers should allow an extra twenty minutes for boarding. The work is expected to cost 2.4 million pounds "
    "and to last until the end of October.\n\nShop owners on the waterfront fear that they will lose much of their "
    "summer trade, since most visitors walk past their doors on the way to the boats. The council has offered to run "
    "a free bus between the two landings, and will decide next week whether to lower rents for the season. The pier "
    "was built in 1887 to load slate and timber, and was last rebuilt fifty years ago. A survey of the western pier, "
    "which is of the same age, found nothing wrong. Fishermen have agreed to land their catch before seven in the "
    "morning, so that the dock is clear when the first ferry arrives."
)
SCIENCE = (
    "Sunlight holds every colour, but the molecules of the air scatter short waves far more strongly than long ones. "
    "Blue light therefore reaches the eye from all over the sky, while red light mostly travels straight on. At sunset "
    "the path through the air is so long that little blue is left, and the sun itself looks orange."
)
CODE = '''def median(values):
    """The middle value, or the mean of the middle two."""
    ordered = sorted(values)
    half = len(ordered) // 2
    if len(ordered) % 2:
        return ordered[half]
    return (ordered[half - 1] + ordered[half]) / 2
'''
SCRIPTS = "Živković met Dvořák in Łódź. Der Zug fährt um 7:45 Uhr ab. 今日は雨です。 Спасибо! 🦔"
FERRY = "The ferry was cancelled on Monday because of fog. Sailings resume on Tuesday."

DOCUMENTS = [SPEECH, NEWS, SCIENCE, CODE, SCRIPTS]
PAIRS = [
    (
        f"translate English to German: {FERRY}",
        "Die Fähre fiel am Montag wegen Nebels aus. Am Dienstag wird der Betrieb wieder aufgenommen.",
    ),
    ("translate English to French: The well is dry.", "Le puits est à sec."),
    (f"summarize: {NEWS} {SCIENCE}", NEWS.split("\n", maxsplit=1)[0]),
    ("Explain why the sky is blue.", SCIENCE),
    (f"summarize: {SCIENCE}", f"{SPEECH} {SCIENCE}"),
]
SENTENCES = ["tea", "When do herons nest?", "Herons nest in early spring.", FERRY, SPEECH, SCIENCE, CODE, SCRIPTS]
#: all-MiniLM-L6-v2 states three length limits. The one that counts is 256 tokens: these fit it, and the last does not.
APPLES = ["apple " * 200, "apple " * 254, "apple " * 254 + "volcano " * 100]
