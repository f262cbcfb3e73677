"""Which joins, subqueries and inner groups are allowed. docs/joins.md explains the rules.

1. Two private sides must be equated on columns that determine the unit, and an inner GROUP BY must
   include such columns. Matching the unit as well, as every step does, then changes no meaning.
2. One side of a join must be unique on the equated columns, and a public side always. So a unit
   has no more rows in a join than in its two sides together.
3. A private row never decides whether a public row is counted.
"""
