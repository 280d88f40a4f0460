"""One file per penalty: its value, its dual, and the methods that suit it."""
