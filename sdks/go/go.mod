module setline

go 1.24
