"""What a chat template does to a conversation, learnt by asking a llama-server that has loaded it."""
