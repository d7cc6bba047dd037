"""Exact arithmetic: finite fields, sparse elimination, polynomial systems and Groebner bases."""
