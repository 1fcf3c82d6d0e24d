"""From a checked tree to Python bytecode.

No node of the program is passed to Python. The compiler writes a new function for each `fn`, a small
step to a line, in which every variable is a generated name and every piece of the program's text is a
string literal. That code sees no builtins, only the helpers that `unit` lists.

`Q c = a * b.size` in a function that handles confidence becomes roughly:

    try: t1 = v_b['size']
    except NOT_A_FIELD: t1 = attribute(v_b, 'size')
    v_c = multiply(v_a, t1)
    c_c = +(c_a if c_a < c_b else c_b)

Two analyses remove most of the bookkeeping. `shapes` proves a size check needless, and a variable or
a whole program that can only be exact gets no tags.
"""
