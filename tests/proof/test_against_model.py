"""Random conversations that a simple model judges: about placements alone, and with every feature that meets them."""

from tests.proof.conversation import Conversation
from tests.proof.effort import examples
from tests.proof.whole_conversation import WholeConversation

# The subclass comes first, since Hypothesis gives no settings to a class that has inherited some.
TestFeaturesKeepTheirPromisesTogether = examples(12, stateful_step_count=20)(WholeConversation).TestCase
TestEveryAnswerIsForetoldByTheModel = examples(12, stateful_step_count=30)(Conversation).TestCase
