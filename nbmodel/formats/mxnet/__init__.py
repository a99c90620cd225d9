"""MXNet symbol files of every age, with their `.params`."""
