"""What a stemmer does not know about English.

The stop words are only words of grammar. Published lists also drop words that people search for,
such as "bill" and "computer". In other languages, ranking discounts a word for being common.
"""

_STOP_WORDS = """
a about after again all also am an and any are aren't as at be because been before being between
both but by can can't could couldn't did didn't do does doesn't doing don't done during each for
from had hadn't has hasn't have haven't having he her here hers herself him himself his how i i'd
i'll i'm i've if in into is isn't it its itself just let me might more most much my myself no nor
not of off on once only onto or other our ours ourselves out over own she should so some such than
that the their theirs them themselves then there these they they'll they're they've this those
through to too until up us very was wasn't we we'd we'll we're we've were weren't what when where
which while who whom whose why with won't would wouldn't you you'd you'll you're you've your yours
yourself
"""
# These frame a question, and are seldom in its answer.
_FRAMING_WORDS = """
according ago describe described discuss discussed ever happen happened kind kinds likely many
mention mentioned please recall recent recently remember remind said say sort talk talked tell thing
things told type types will
"""
# A question has "did you buy" where its answer has "bought".
_IRREGULAR = """
become/became begin/began/begun bite/bitten blow/blew/blown break/broke/broken bring/brought
build/built burn/burnt buy/bought catch/caught choose/chose/chosen come/came deal/dealt dig/dug
draw/drew/drawn dream/dreamt drink/drank/drunk drive/drove/driven eat/ate/eaten fall/fell/fallen
feed/fed feel/felt fight/fought find/found fly/flew/flown forget/forgot/forgotten
freeze/froze/frozen get/got/gotten give/gave/given go/goes/went/gone grow/grew/grown hang/hung
hear/heard hide/hid/hidden hold/held keep/kept know/knew/known lead/led learn/learnt leave/left
lend/lent lose/lost make/made mean/meant meet/met pay/paid ride/rode/ridden ring/rang run/ran
say/said see/saw/seen seek/sought sell/sold send/sent shoot/shot show/shown sing/sang/sung sit/sat
sleep/slept speak/spoke/spoken spend/spent stand/stood steal/stole/stolen stick/stuck
swim/swam/swum take/took/taken teach/taught tear/tore/torn tell/told think/thought
throw/threw/thrown understand/understood wake/woke/woken wear/wore/worn win/won write/wrote/written
child/children foot/feet knife/knives man/men mouse/mice person/people tooth/teeth wife/wives
woman/women
"""
# What is said in a chat, beside what a question calls it.
_INFORMAL = """
mother/mom/mum father/dad grandmother/grandma grandfather/grandpa child/children/kid
photo/picture/pic movie/film favorite/favourite/fave/fav color/colour
"""
# A question names a kind of thing, and its answer only the thing.
EXAMPLES = {
    "pet animal": "dog puppy pup cat kitten bird parrot fish horse rabbit hamster turtle snake",
    "family": "mother father parent sister brother son daughter wife husband child grandmother "
    "grandfather aunt uncle cousin",
    "sibling": "sister brother",
    "parent": "mother father",
    "children kid": "son daughter baby",
    "partner spouse relationship": "wife husband girlfriend boyfriend married dating single",
    "job career profession occupation": "job work career hired employer company",
    "education degree": "school college university study graduate",
    "sport exercise": "football soccer basketball baseball tennis golf hockey swimming running "
    "cycling climbing skiing surfing yoga gym",
    "hobby activity": "hiking camping painting reading cooking baking gardening fishing "
    "dancing photography knitting swimming",
    "instrument": "guitar piano violin cello drums flute trumpet saxophone",
    "music": "song band album concert singer jazz rock",
    "art": "painting drawing sculpture sketch",
    "book": "novel read author",
    "vehicle": "car truck van bike motorcycle",
    "food meal dish": "recipe cook bake breakfast lunch dinner salad soup pasta pizza cake",
    "drink beverage": "coffee tea beer wine juice soda",
    "health illness": "doctor hospital sick injury pain allergy surgery diagnosis",
    "travel trip vacation holiday": "trip travel vacation holiday visit flight",
}

STOP_WORDS = frozenset(_STOP_WORDS.split())
FRAMING_WORDS = frozenset(_FRAMING_WORDS.split())
WORD_GROUPS = [group.split("/") for group in (_IRREGULAR + _INFORMAL).split()]
