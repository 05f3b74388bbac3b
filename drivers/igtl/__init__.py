"""OpenIGTLink: framing and messages, with no socket in them, and a thin link over asyncio."""
