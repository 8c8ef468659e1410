"""The server's features. A new one is a module here, and a line in `FEATURES`."""

from turncheck.runtimes.feature import Feature, Written
from turncheck.runtimes.llama_cpp.features import (
    adapters,
    any_reply,
    boundaries,
    cache_kinds,
    cache_reuse,
    checkpoints,
    choices,
    concurrency,
    context_shift,
    images,
    long_conversations,
    long_replies,
    long_sessions,
    lossy_cache,
    other_apis,
    other_routes,
    own_fields,
    own_flags,
    ram_cache,
    real_templates,
    real_vocabularies,
    sleep,
    slot_files,
    slots,
    speculation,
)

FAMILIES = cache_kinds.FAMILIES
# Flags and body fields are added in this order, so that a scenario's own come last, and win.
FEATURES: tuple[Feature, ...] = (
    slots.Slots(),
    concurrency.Concurrency(),
    concurrency.Arrivals(),
    choices.Choices(),
    slot_files.SlotFiles(),
    ram_cache.RamCache(),
    checkpoints.Checkpoints(),
    sleep.Sleep(),
    long_replies.LongReplies(),
    speculation.Speculation(),
    images.Images(),
    adapters.Adapters(),
    context_shift.ContextShift(),
    cache_reuse.CacheReuse(),
    lossy_cache.LossyCache(),
    other_apis.OtherApis(),
    other_routes.OtherRoutes(),
    boundaries.Boundaries(),
    long_conversations.LongConversations(),
    long_sessions.LongSessions(),
    real_templates.RealTemplates(),
    any_reply.AnyReply(),
    real_vocabularies.RealVocabularies(),
    own_flags.OwnFlags(),
    own_fields.OwnFields(),
)


def asked_by(scenario: Written) -> list[Feature]:
    return [each for each in FEATURES if each.is_asked(scenario)]
