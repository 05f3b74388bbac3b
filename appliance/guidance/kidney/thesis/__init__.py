"""The registration approaches of Bartlett 2011, chapter 4, as parts that combine."""
