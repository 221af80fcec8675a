# Changes apply within a second. Try them first with `redfence check`.
extends: default
rules: []
