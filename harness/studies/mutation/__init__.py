"""`specdiff mutate`: would the search notice if this line were wrong?"""
