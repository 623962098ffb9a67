"""The recipe of the starter model: `python -m training.starter`. A stopped command carries on.

1. SigLIP embeds the pictures, the everyday sentences and each word. Captioned pictures show where
   a frame lies given its text, and from that a frame is made up for each sentence that has none.
   People's sentences only teach language, so a sum of their words' embeddings is enough for them,
   and each of their data sets gets a style vector that is then dropped.
2. The word tables are trained as shared functions of the words' embeddings, so a rare word learns
   from similar ones. A word's evidence starts as its cosine with the frames, in units of that
   cosine's spread over real pictures.
3. Sentences sometimes lose their optional details, so the model says less when it is unsure.
   Saying a noun twice is trained against.
4. The ISAB, the attention over frames and the first LSTM's memory stay neutral, since a picture
   has no neighbours in time.
5. The confidence is fitted on the model-labelled marks of marks.tsv, which are for development
   vlogs and for pictures that training leaves out.

Width 384 was no better on held-out pictures: the captioned pictures are the limit.

The data's layout:

    MSRVTT/clips/ID.mp4, clips.json   for scoring: {ID: {"split": "train" or "val", "captions": []}}
    MSRVTT/text_only.json, more_clips.json   {ID: [captions]}
    MSRVTT/stitched/plan.json         {NAME: [{"clip": ID, "start": s, "end": s}]}, whole seconds
    MSRVTT/stitched/ref_{1,2}.json    their events, in ActivityNet Captions' layout
    PICTURES/SET/                     the files that captions/SET.tsv names
    PICTURES/flickr8k/                Flickr8k.token.txt and Flickr_8k.testImages.txt
    PICTURES/vlogs/                   the clips that marks.tsv names (Ignat et al.)
    --activitynet, --youcook2         those data sets' own annotation files
    --coco-text                       COCO's captions, one a line
    --coco DIR                        for scoring: images/NAME; images.json {NAME: {"captions": []}}
"""
