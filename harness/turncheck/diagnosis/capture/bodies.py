from turncheck.apis.bodies import ConversationApi

__all__ = ["ConversationApi"]
